"""Folders written by earlier releases, from the synthetic helpdesk log. They are never made again."""

import json
import re
import shutil
from pathlib import Path

import pytest
from toys import train_toy, write_log

from rejoinder import Responder, train
from rejoinder.corpus import readers
from rejoinder.corpus.synthetic import helpdesk_log
from rejoinder.store.config import read_config
from rejoinder.store.run_record import read_run_record, write_run_record

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize(("version", "recipe"), [("v1", "tiny"), ("v1", "chvt"), ("v2", "tiny"), ("v3", "tiny")])
def test_an_old_folder_gives_the_replies_it_gave(version, recipe):
    plain, usual = (
        Responder.load(STORED / f"{version}-{recipe}", settings) for settings in ({"reply.engine": "plain"}, {})
    )
    for case in json.loads((STORED / f"{version}-replies.json").read_text())[recipe]:
        assert [suggestion.text for suggestion in plain.suggest(case["turns"])] == case["replies"]
        assert usual.suggest(case["turns"])[0].text in case["replies"]  # rounding may reorder a toy's near ties


def test_a_checkpoint_of_version_1_resumes(tmp_path, capsys):
    folder, log = shutil.copytree(STORED / "v1-chvt", tmp_path / "model"), tmp_path / "log.jsonl"
    write_log(log, helpdesk_log(60, seed=0))
    stored, before = json.loads((folder / "config.json").read_text())["recipe"], read_config(folder).summary
    settings = {f"{part}.{key}": value for part in stored.keys() - {"name"} for key, value in stored[part].items()}
    after = train(log, folder, recipe="chvt", settings=settings | {"training.steps": before.steps + 3})
    assert f"Resuming at step {before.steps}" in capsys.readouterr().err
    assert after.validation_perplexity == pytest.approx(before.validation_perplexity, rel=0.05)


@pytest.mark.parametrize("read_otherwise", [False, True])
def test_an_everyday_run_of_version_1_goes_on_unscrubbed_even_if_its_files_now_read_otherwise(
    tmp_path, log, capsys, monkeypatch, read_otherwise
):
    train_toy(log, tmp_path, settings={"privacy.scrub": False})
    record = read_run_record(tmp_path)
    write_run_record(tmp_path, record.model_copy(update={"format_version": 1}))
    if read_otherwise:
        monkeypatch.setattr(readers, "_PLACEHOLDER", re.compile("Glad to help."))
    for steps in (8, 10):
        assert train_toy(log, tmp_path, settings={"training.steps": steps}, quiet=False).steps == steps
        assert f"Resuming at step {steps - 2}" in (said := capsys.readouterr().err) and "without scrubbing" in said
    assert not read_config(tmp_path).recipe.privacy.scrub
