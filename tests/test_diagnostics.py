"""Each warning on a network that has the fault, and none on one that lacks it."""

import copy
import random
from dataclasses import replace

import pytest
import torch
from toys import NETWORKS, messages, random_model, train_toy, write_log

from rejoinder import evaluate
from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue, Turn
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.evaluation import diagnostics
from rejoinder.evaluation.cases import make_cases
from rejoinder.evaluation.diagnostics import diagnose
from rejoinder.evaluation.faults import all_faults, network_verdicts
from rejoinder.model.latents.gaussian import Gaussian
from rejoinder.readers import read_dialogues
from rejoinder.recipes.loading import load_recipe
from rejoinder.store.config import Diagnosis, read_config
from rejoinder.store.folder import load_model
from rejoinder.training.summary import format_summary

CONTEXT, CONTRAST, CODES, Z = "ignore the context", "at chance", "codes are not in use", "z is not in use"
WORDS = ["red", "green", "blue", "black", "pink", "grey", "white", "brown"]
COLOURS = [Dialogue((Turn(USER, f"say {word}"),), (f"{word} it is",)) for word in WORDS * 2]


def faults(diagnosis):
    return {fault for fault in (CONTEXT, CONTRAST, CODES, Z) if fault in " ".join(diagnosis.warnings)}


def zero(*modules):
    for module in modules:
        for weight in module.parameters():
            torch.nn.init.zeros_(weight)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    log = write_log(tmp_path_factory.mktemp("cases") / "log.jsonl", helpdesk_log(32, seed=7))
    return make_cases(read_dialogues([log]), [ASSISTANT], 0)


@pytest.fixture
def tiny(trained):
    return load_model(trained())


@pytest.fixture(scope="module")
def autoencoder(tmp_path_factory):
    """The folder of a CVAE whose replies have nothing to do with their contexts, and whose z carries them for free."""
    folder, rng = tmp_path_factory.mktemp("autoencoder"), random.Random(0)
    log = [messages(f"say {rng.choice(WORDS)} {number}", f"{rng.choice(WORDS)} it is") for number in range(600)]
    settings = {"training.steps": 120, "training.patience": 0, "loss.kl": 0.02, "loss.bag_of_words": 1}
    train_toy(write_log(folder / "log.jsonl", log), folder / "model", "rnn-cvae", settings)
    return folder / "model"


def test_a_sound_network_gets_no_warning_and_training_stores_that(tiny, cases):
    stored, measured = tiny.config.summary.diagnosis, diagnose(tiny, tiny.system, cases)
    assert stored.warnings == measured.warnings == () and measured.replies == 64
    assert measured.context_gain > 1 and measured.contrastive_loss < measured.chance_loss - 0.5
    assert [line.partition(":")[0] for line in network_verdicts(measured)] == ["The codes are in use"]
    assert diagnose(tiny, tiny.system, cases, quick=True).replies == 32
    assert diagnose(tiny, tiny.system, cases[:7]) is None and "Too few" in network_verdicts(None)[0]


def test_a_dead_contrastive_score_is_at_chance(tiny, cases):
    zero(tiny.system.contrast)
    found = diagnose(tiny, tiny.system, cases, quick=True)
    assert faults(found) == {CONTRAST} and found.contrastive_loss == found.chance_loss
    assert found.replies == 64  # a fault is checked on all the replies


def test_codes_that_change_nothing_or_share_nothing_are_unused(tiny, cases):
    idle, collapsed = tiny.system, copy.deepcopy(tiny.system)
    zero(idle.kinds.steering)
    zero(collapsed.kinds.recogniser)
    assert ["they change nothing" in line for line in diagnose(tiny, idle, cases).warnings] == [True]
    assert ["100% of held-out replies" in line for line in diagnose(tiny, collapsed, cases).warnings] == [True]


def test_a_posterior_that_carries_the_reply_does_not_hide_an_ignored_context(autoencoder):
    found = read_config(autoencoder).summary.diagnosis
    assert faults(found) == {CONTEXT} and found.z_gain > 1 and found.kl > 1 and found.active_units
    assert "The latent z is in use" in network_verdicts(found)[-1]


@pytest.mark.parametrize("fault", ["low KL", "no active unit", "deaf decoder"])
def test_each_way_in_which_z_goes_unused(autoencoder, fault, monkeypatch):
    model = load_model(autoencoder)
    system = model.system
    if fault == "low KL":
        monkeypatch.setattr(Gaussian, "kl", lambda self, other: 0.5 + 0 * self.mean[:, 0])
    elif fault == "no active unit":
        torch.nn.init.zeros_(system.posterior[-1].weight)
    else:
        decoder = system.backbone.decoder
        monkeypatch.setattr(
            system.backbone, "decoder", lambda contexts, summaries, z: decoder(contexts, summaries, 0 * z)
        )
    found = diagnose(model, system, COLOURS)
    assert Z in faults(found)
    assert (found.kl < 1, found.active_units == 0) == (fault == "low KL", fault == "no active unit")


@pytest.mark.parametrize("recipe", NETWORKS)
def test_every_system_gains_exactly_nothing_from_equal_contexts_and_has_its_own_figures(recipe):
    model = random_model(recipe)
    system, same = model.system, [Dialogue(COLOURS[0].turns, case.references) for case in COLOURS[:8]]
    found, state = diagnose(model, system, same), torch.get_rng_state()
    assert found.context_gain == pytest.approx(0, abs=1e-3) and CONTEXT in faults(found)
    assert (found.contrastive_loss is not None) == (model.config.recipe.loss.contrastive > 0)
    assert found.contrastive_loss is None or CONTRAST in faults(found)
    assert (found.code_gain is not None, found.z_gain is not None) == (system.code_count > 0, system.noise_size > 0)
    assert (found.kl is not None) == (system.noise_size > 0 and recipe != "ivae")
    assert diagnose(model, system, same) == found and torch.equal(state, torch.get_rng_state())


def test_contexts_are_swapped_with_other_conversations_first():
    assert diagnostics._next_unlike(["a", "a", "b", "c"], [0, 1, 1, 2]) == [2, 3, 3, 0]


def test_a_large_network_is_measured_in_full_only_if_a_glance_finds_a_fault(tiny, cases, monkeypatch):
    monkeypatch.setattr(diagnostics, "_LARGE_PARAMETERS", 0)
    assert diagnose(tiny, tiny.system, cases, quick=True).replies == 8
    zero(tiny.system.contrast)
    assert diagnose(tiny, tiny.system, cases, quick=True).replies == 32


def test_train_and_evaluate_say_the_same_of_a_network_that_learned_nothing(tmp_path, log, capsys):
    summary = train_toy(log, tmp_path, settings={"training.steps": 1}, quiet=False)
    said = " ".join(capsys.readouterr().err.split())
    assert faults(summary.diagnosis) == {CONTEXT, CONTRAST, CODES} and read_config(tmp_path).summary == summary
    assert all(f"Warning: {line}" in said for line in summary.diagnosis.warnings)
    report = evaluate(log, tmp_path, limit=32, typed=0)
    assert faults(report.diagnosis) == {CONTEXT, CONTRAST, CODES}
    assert set(report.diagnosis.warnings) <= set(report.verdicts)


@pytest.mark.parametrize(
    ("recipe", "context_gain", "shown"), [("pretrained", 5, 0), ("chat", 5, 0), ("pretrained", 0, 1), ("cvae-cl", 5, 1)]
)
def test_a_support_team_is_warned_only_of_an_ignored_context(tiny, tmp_path, recipe, context_gain, shown):
    figures = Diagnosis(32, context_gain, context_margin=1, contrastive_loss=3.4, chance_loss=3.4)
    summary = tiny.config.summary.model_copy(update={"diagnosis": replace(figures, warnings=all_faults(figures))})
    assert format_summary(summary, load_recipe(recipe), tmp_path).count("Warning:") == shown


@pytest.mark.parametrize(("z_gain", "verdict"), [(0.5, "z is not in use"), (1.5, "z is in use")])
def test_a_z_without_a_density_is_judged_by_its_gain(z_gain, verdict):
    figures = Diagnosis(32, context_gain=5, context_margin=1, z_gain=z_gain)
    said, caveat = network_verdicts(replace(figures, warnings=all_faults(figures)))
    assert verdict in said and "no density" in caveat
