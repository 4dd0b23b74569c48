"""The plain install: what works without the extras, and what the rest says."""

import subprocess
import sys

import pytest

from rejoinder.extras import needing_extra

OPTIONAL = ["torch", "transformers", "peft", "accelerate", "sklearn", "threadpoolctl", "matplotlib", "pooch"]
PLAIN = f"""
import sys

class Missing:
    def find_spec(self, name, *_):
        if name in {OPTIONAL}:
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Missing())
from rejoinder.cli import main
main()
"""


def run_plain(*arguments):
    return subprocess.run([sys.executable, "-c", PLAIN, *map(str, arguments)], capture_output=True, text=True)


def test_a_network_that_was_trained_elsewhere_answers(model):
    done = run_plain("reply", "My lamp arrived broken.", "--model", model, "--always")
    assert done.returncode == 0 and done.stdout.startswith("  1. "), done.stderr


def test_training_a_network_names_the_extra_and_the_recipe_that_needs_none(log, tmp_path):
    done = run_plain("train", log, "--out", tmp_path / "model")
    assert done.returncode == 1 and '".[train]"' in done.stderr and "--recipe instant" in done.stderr
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [(["demo"], "train"), (["explore", "Hi", "--model=m"], "train"), (["reproduce", "sun", "--out=runs"], "research")],
)
def test_a_command_names_the_extra_that_it_lacks(arguments, extra):
    done = run_plain(*arguments)
    assert done.returncode == 1 and f'".[{extra}]"' in done.stderr and "Traceback" not in done.stderr


def test_another_missing_module_is_not_blamed_on_an_extra():
    with pytest.raises(ModuleNotFoundError), needing_extra("This"):
        import no_such_module  # noqa: F401
