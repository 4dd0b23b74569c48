import json
import math
import shutil
import signal
import subprocess
import time

import pytest
import torch
from safetensors.torch import load, load_file
from toys import COMMAND, TOY, batch_of, messages, random_system, snapshot, toy_options, train_toy, write_log

from rejoinder import RejoinderError, Responder
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.model.systems.causal import CausalSystem
from rejoinder.recipes.loading import load_recipe
from rejoinder.recipes.settings import ReplySettings, TrainingSettings
from rejoinder.training.checkpoint import Checkpoint
from rejoinder.training.monitor import format_figures
from rejoinder.training.output_folder import locked
from rejoinder.training.schedule import Budget, rate_factor
from rejoinder.training.trainer import Stepper

CHECKPOINT = "training/checkpoint.safetensors"


def assert_same_weights(first, second):
    torch.testing.assert_close(*(load_file(f / "model.safetensors") for f in (first, second)), rtol=0, atol=0)


def log_lines(folder):
    return [json.loads(line) for line in (folder / "training/log.jsonl").read_text().splitlines()]


def press_ctrl_c_at(step, monkeypatch):
    update = Stepper.update

    def update_then_signal(stepper, losses, is_finite, number, progress):
        update(stepper, losses, is_finite, number, progress)
        if number == step:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Stepper, "update", update_then_signal)


@pytest.mark.parametrize("recipe", ["tiny", "pretrained", "chvt-rkl"])
def test_a_run_resumed_after_ctrl_c_equals_an_unbroken_one(tmp_path, log, make_base, monkeypatch, recipe):
    options = {"settings": {"training.steps": 24}, "base": make_base() if recipe == "pretrained" else None}
    train_toy(log, tmp_path / "unbroken", recipe, **options)
    press_ctrl_c_at(10, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        train_toy(log, tmp_path / "broken", recipe, overwrite=True, **options)
    assert Checkpoint.load(tmp_path / "broken" / CHECKPOINT).state.step == 11
    if recipe == "chvt-rkl":
        with pytest.raises(RejoinderError, match="has not finished"):
            Responder.load(tmp_path / "broken")
    else:
        assert Responder.load(tmp_path / "broken").model.config.is_provisional
    train_toy(log, tmp_path / "broken", recipe, overwrite=True, **options)  # starting over would be interrupted again
    assert_same_weights(tmp_path / "unbroken", tmp_path / "broken")


def test_a_killed_run_resumes_and_equals_an_unbroken_one(tmp_path, log, command):
    settings = {"training.steps": 120, "training.checkpoint_seconds": 0.2}
    arguments = ["train", log, "--recipe=tiny", "--out", tmp_path / "killed", *toy_options(settings)]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "killed" / CHECKPOINT).exists():
            time.sleep(0.02)
        process.kill()
    assert not (tmp_path / "killed/model.safetensors").exists()
    assert "Resuming at step" in command(*arguments).err
    train_toy(log, tmp_path / "unbroken", settings=settings)
    assert_same_weights(tmp_path / "unbroken", tmp_path / "killed")
    first, second = ([(line["split"], line["step"]) for line in log_lines(f)] for f in sorted(tmp_path.iterdir()))
    assert first == second


def test_weights_that_give_a_non_finite_loss_never_replace_a_checkpoint(tmp_path, log, monkeypatch):
    update = Stepper.update

    def explode(stepper, losses, is_finite, number, progress):
        update(stepper, losses, is_finite, number, progress)
        if number == 3:
            stepper.system.backbone.network.model.norm.weight.data.fill_(math.inf)

    monkeypatch.setattr(Stepper, "update", explode)
    with pytest.raises(RejoinderError, match="stopped being finite"):
        train_toy(log, tmp_path, settings={"training.steps": 200, "training.checkpoint_seconds": 0})
    kept = Checkpoint.load(tmp_path / CHECKPOINT)
    assert kept.state.step == 3 and all(weight.isfinite().all() for weight in kept.groups["weights"].values())
    assert not (tmp_path / "model.safetensors").exists()


def test_one_non_finite_batch_is_skipped(tmp_path, log, monkeypatch):
    forward, calls = CausalSystem.forward, []

    def spoil_the_first(system, batch):
        losses = forward(system, batch)
        calls.append(batch)
        losses.terms["reply"] = losses.terms["reply"] * (math.nan if len(calls) == 1 else 1)
        return losses

    monkeypatch.setattr(CausalSystem, "forward", spoil_the_first)
    assert train_toy(log, tmp_path).steps == 6
    assert all(weight.isfinite().all() for weight in load_file(tmp_path / "model.safetensors").values())


def test_the_log_has_every_term_and_code_use(trained):
    assert log_lines(trained())[-1].keys() >= {"reply", "coded_reply", "prior", "contrastive", "effective_codes"}
    steps = [line for line in log_lines(trained("chvt-rkl")) if line["split"] == "train"]
    assert steps[0].keys() >= {"reply", "kl", "relaxed_kl", "codes_used"}
    assert steps[0]["kl_weight"] < steps[-1]["kl_weight"] == 1
    steps = [line for line in log_lines(trained("chvt")) if line["split"] == "train"]
    first, last = (line["reply"] / line["tokens_per_reply"] for line in (steps[0], steps[-1]))
    assert last < 0.6 * first


@pytest.mark.parametrize("recipe", ["tiny", "chvt"])
@pytest.mark.parametrize(
    "settings", [{"training.precision": "bf16"}, {"latent.gaussian": True}, {"latent.codes": 0}], ids=str
)
def test_variations_train_and_answer(tmp_path, log, recipe, settings):
    summary = train_toy(log, tmp_path, recipe, settings | {"training.steps": 100})
    assert summary.validation_perplexity < 60  # guessing gives 500
    assert Responder.load(tmp_path).suggest("My lamp is damaged.")


def test_a_recipe_that_extends_nothing_is_safe(tmp_path):
    (own := tmp_path / "own.toml").write_text("[backbone]\ncopying = true")
    log = write_log(tmp_path / "log", [messages(f"Lamp {n}?", f"Write to ann{n}@example.com.") for n in range(20)])
    train_toy(log, tmp_path / "model", own, block=["lamp"])
    recipe = Responder.load(tmp_path / "model").model.config.recipe
    assert recipe.privacy.scrub and recipe.reply.slots and recipe.reply.polite
    assert recipe.reply == ReplySettings(blocked=["lamp"])
    assert "example" not in (tmp_path / "model/tokenizer.json").read_text()
    train_toy(log, tmp_path / "raw", own, {"privacy.scrub": False})
    assert "example" in (tmp_path / "raw/tokenizer.json").read_text()


def test_beams_are_the_source_of_candidates_only_where_none_is_named():
    assert (ReplySettings().beams, ReplySettings().choice) == (6, "likelihood")
    assert (ReplySettings(samples=4).beams, ReplySettings(samples=4).choice) == (0, "set")
    with pytest.raises(RejoinderError, match="must be above 0"):
        load_recipe("transformer", {"reply.beams": 0})


def test_a_perplexity_that_an_untrained_kl_makes_absurd_is_not_shown():
    assert format_figures({"reply": 9, "perplexity": 3e9, "kl": 400}) == "kl 400.0"
    assert format_figures({"kl": 2, "perplexity": 30}) == "perplexity 30.0, kl 2.0"
    assert format_figures({"perplexity": 2e5}) == "perplexity 200000.0"


def test_the_transformer_memorises_pairs(tmp_path):
    pairs = [(f"question {index}", f"answer {index * 7 % 32}") for index in range(32)]
    log = write_log(tmp_path / "log", [messages(*pair) for pair in pairs])
    settings = {"training.steps": 400, "backbone.dropout": 0, "backbone.layers": 1, "training.batch_tokens": 512}
    train_toy(log, tmp_path / "model", "transformer", settings, valid=log)
    answers = Responder.load(tmp_path / "model").suggest_many([question for question, _ in pairs], n=1)
    assert [answer[0].text for answer in answers] == [reply for _, reply in pairs]


def test_a_timed_run_fits_its_schedule_to_the_budget():
    budget = Budget(TrainingSettings(minutes=2, most_epochs=10), steps_per_epoch=100)
    assert budget.used(step=250, seconds=50, overhead=20) == {"minutes": 0.5, "epochs": 0.25}
    assert rate_factor(0, 0) < rate_factor(100, 0.2) == 1 > rate_factor(400, 0.9) > rate_factor(500, 1) == 0


def test_a_budget_too_short_for_anything_still_leaves_a_model(tmp_path, log):
    assert train_toy(log, tmp_path, settings={"training.steps": 0}, minutes=1e-4).ended_by == "minutes"
    assert Responder.load(tmp_path).model.config.summary.steps >= 1


def test_a_run_stops_when_validation_stops_improving_and_keeps_the_best_weights(tmp_path, log):
    valid = write_log(tmp_path / "valid", [messages("Привет", "Жёлтый дом")])
    summary = train_toy(log, tmp_path / "model", settings={"training.steps": 120, "privacy.scrub": False}, valid=valid)
    assert summary.ended_by == "patience" and summary.steps < 120 and not summary.still_improving
    stored = load_file(tmp_path / "model/model.safetensors")
    groups = Checkpoint.load(tmp_path / "model" / CHECKPOINT).groups
    name = "backbone.network.model.norm.weight"
    assert torch.equal(stored[name], groups["best"][name]) and not torch.equal(stored[name], groups["weights"][name])


def test_a_run_does_not_stop_early_within_its_first_epoch(tmp_path, log):
    valid = write_log(tmp_path / "valid", [messages("Привет", "Жёлтый дом")])
    summary = train_toy(
        log, tmp_path / "model", settings={"training.steps": 60, "training.batch_tokens": 64}, valid=valid
    )
    assert summary.ended_by == "steps" and summary.epochs < 1 and summary.still_improving


def test_a_finished_run_is_kept_by_the_same_command_and_goes_on_with_a_larger_budget(tmp_path, log, capsys):
    train_toy(log, tmp_path)
    weights = load((tmp_path / "model.safetensors").read_bytes())
    assert train_toy(log, tmp_path).steps == 6
    torch.testing.assert_close(load_file(tmp_path / "model.safetensors"), weights, rtol=0, atol=0)
    assert train_toy(log, tmp_path, settings={"training.steps": 9}, quiet=False).steps == 9
    assert "Resuming at step 6" in capsys.readouterr().err


def test_another_run_is_refused_and_overwriting_spares_other_files(tmp_path, log):
    train_toy(log, tmp_path)
    for name in ("notes.txt", "training/mine.txt"):
        (tmp_path / name).write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(RejoinderError, match="holds another run"):
        train_toy(log, tmp_path, seed=1)
    assert snapshot(tmp_path) == before
    train_toy(log, tmp_path, seed=1, overwrite=True)
    old, new = load(before[tmp_path / "model.safetensors"]), load_file(tmp_path / "model.safetensors")
    assert not torch.equal(old["kinds.recogniser.weight"], new["kinds.recogniser.weight"])
    assert (tmp_path / "notes.txt").read_text() == (tmp_path / "training/mine.txt").read_text() == "mine"


def test_a_folder_with_other_files_is_refused(tmp_path, log):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(RejoinderError, match=r"already has files in it, such as notes\.txt"):
        train_toy(log, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("name", ["README.md", "config.json", "model.safetensors", "training/log.jsonl"])
def test_overwrite_never_replaces_a_strangers_file_that_has_one_of_our_names(tmp_path, log, name):
    (tmp_path / "training").mkdir()
    (tmp_path / name).write_text("{}")
    with pytest.raises(RejoinderError, match="is not Rejoinder's"):
        train_toy(log, tmp_path, overwrite=True)
    assert snapshot(tmp_path) == {tmp_path / name: b"{}"}


def test_the_old_model_survives_an_overwrite_that_fails(tmp_path, log, trained, monkeypatch):
    folder = shutil.copytree(trained(), tmp_path / "model")
    press_ctrl_c_at(2, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        train_toy(log, folder, seed=1, overwrite=True)
    before = Responder.load(trained()).suggest("Hello", always=True)
    assert before and Responder.load(folder).suggest("Hello", always=True) == before


def test_an_interrupted_overwrite_of_the_same_run_resumes(tmp_path, log, monkeypatch):
    train_toy(log, tmp_path)
    press_ctrl_c_at(2, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        train_toy(log, tmp_path, settings={"training.steps": 9}, overwrite=True)
    assert train_toy(log, tmp_path, settings={"training.steps": 9}, overwrite=True).steps == 9


def test_a_finished_model_whose_checkpoint_is_gone_is_not_trained_over(tmp_path, log):
    train_toy(log, tmp_path)
    (tmp_path / CHECKPOINT).unlink()
    with pytest.raises(RejoinderError, match="checkpoint is gone"):
        train_toy(log, tmp_path)


def test_a_run_does_not_resume_on_a_changed_base(tmp_path, log, make_base):
    base = shutil.copytree(make_base(), tmp_path / "base")
    train_toy(log, tmp_path / "model", "pretrained", base=base)
    shutil.copytree(make_base("qwen2"), base, dirs_exist_ok=True)
    with pytest.raises(RejoinderError, match="base model has changed"):
        train_toy(log, tmp_path / "model", "pretrained", base=base)


def test_a_log_with_fewer_kinds_of_reply_than_codes_trains(tmp_path):
    assert train_toy(write_log(tmp_path / "log", helpdesk_log(40, seed=0)), tmp_path / "model").steps == 6


def test_two_runs_cannot_share_a_folder(tmp_path, log):
    with locked(tmp_path), pytest.raises(RejoinderError, match="Another run is writing"):
        train_toy(log, tmp_path)


def test_a_base_whose_attention_we_would_get_wrong_is_refused(tmp_path, log, make_base):
    with pytest.raises(RejoinderError, match="cannot be a base"):
        train_toy(log, tmp_path, "pretrained", base=make_base("gemma2", final_logit_softcapping=0.5))


def test_a_skipped_step_changes_no_weight():
    system = random_system("tiny")
    stepper, batch = Stepper(system, load_recipe("tiny", TOY)), batch_of([([0, 5, 3], [7, 8, 1])])
    stepper.update(*stepper.backward(batch, 0.1), step=30, progress=0.1)
    before = {name: weight.clone() for name, weight in system.state_dict().items()}
    stepper.update(stepper.backward(batch, 0.1)[0], torch.tensor(False), step=31, progress=0.1)
    torch.testing.assert_close(dict(system.state_dict()), before, atol=0, rtol=0)
