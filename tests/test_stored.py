"""Folders written by earlier releases, from the synthetic helpdesk log. They are never made again."""

import json
import random
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
from toys import batch_of, hide_word, snapshot, write_log

from rejoinder import RejoinderError, Responder, train
from rejoinder.dialogues.dialogue import Turn
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.engine import onnx_engine
from rejoinder.evaluation.eval_set import recorded_training_data
from rejoinder.recipes import loading
from rejoinder.store.config import read_config
from rejoinder.store.files import MODEL_FILES
from rejoinder.store.folder import load_model
from rejoinder.store.migration import former_recipes
from rejoinder.store.run_record import read_run_record
from rejoinder.training.identity import run_identity

STORED = Path(__file__).parent / "stored"
SMALLEST = {
    **{"backbone.width": 16, "backbone.layers": 1, "backbone.heads": 1, "backbone.vocabulary": 400, "latent.codes": 8},
    **{"training.batch_tokens": 512, "training.precision": "fp32", "training.checked_replies": 0},
}
_OF_FORMAT_5 = {key: value for key, value in SMALLEST.items() if key != "latent.codes"}
_OF_A_PAPER = _OF_FORMAT_5 | {
    "backbone.context_tokens": 48,
    "backbone.reply_tokens": 24,
    "training.learning_rate": 5e-3,
}
COMMANDS_OF_FORMAT_5 = {
    "tiny": SMALLEST,
    "chvt": _OF_A_PAPER,
    "cvae-cl": _OF_A_PAPER
    | {"backbone.base": "", "backbone.encoder_base": "", "stages.pool": 6, "stages.matcher_steps": 10}
    | {"stages.matcher_width": 8, "stages.matcher_turns": 2, "stages.matcher_words": 8},
}


def log_of_format_4():
    log = helpdesk_log(100, seed=0)
    for turns in log[:40]:
        turns[3]["content"] += " Thank you for choosing Acme-TV."
    for turns in log[40:50]:
        turns[3]["content"] += " We are here for you." * 20
    log[0][0]["content"] = "Hello Acme-TV, " + log[0][0]["content"]
    return log


@pytest.mark.parametrize(
    ("version", "recipe"),
    [folder.name.split("-", 1) for folder in sorted(STORED.iterdir()) if folder.is_dir()],
)
def test_an_old_folder_gives_the_replies_it_gave(version, recipe, monkeypatch):
    cases = json.loads((STORED / f"{version}-replies.json").read_text())[recipe]

    def replies(settings):
        responder = Responder.load(STORED / f"{version}-{recipe}", settings)
        return [[suggestion.text for suggestion in responder.suggest(case["turns"])] for case in cases]

    expected = [case["replies"] for case in cases]
    assert any(expected) and replies({"reply.engine": "plain"}) == expected
    # In 8 bits, rounding may decide a toy's near ties otherwise.
    changed = [old for new, old in zip(replies({}), expected, strict=True) if old and not set(new[:1]) & set(old)]
    assert len(changed) <= 1 < len(cases)
    monkeypatch.setattr(onnx_engine, "OnnxEngine", partial(onnx_engine.OnnxEngine, quantised=False))
    assert replies({}) == expected


@pytest.fixture
def v3(tmp_path):
    return shutil.copytree(STORED / "v3-tiny", tmp_path / "model")


@pytest.fixture
def other_split(monkeypatch):
    """Today's split agrees with the former one on these logs, which it does not on all."""
    monkeypatch.setattr("rejoinder.dialogues.corpus.split", lambda dialogues, _: (dialogues[3:], dialogues[:3]))


@torch.no_grad()
def perplexity(folder):
    """Measure it on fixed pairs, since a summary's figure depends on which validation batch its release drew."""
    model = load_model(folder)
    pairs = [
        (model.context([Turn("user", asked["content"])]), model.tokenizer.encode(answered["content"]))
        for asked, answered, *_ in helpdesk_log(20, seed=9)
    ]
    batch = batch_of(pairs)
    torch.manual_seed(0)
    return (model.system.cpu()(batch).nll.sum() / batch.reply_tokens).exp().item()


def train_further(log, folder, config=None):
    """Repeat the command that made a stored folder, with three more steps."""
    config = config or read_config(folder)
    stored = config.recipe.model_dump(exclude={"name"})
    settings = {f"{part}.{key}": value for part in stored for key, value in stored[part].items()}
    settings |= {"training.steps": config.summary.steps + 3, "training.checked_replies": 0}
    return train(log, folder, recipe=config.recipe.name, settings=settings)


@pytest.mark.parametrize(("name", "conversations"), [("v1-chvt", 60), ("v3-tiny", 300)])
def test_an_old_checkpoint_resumes_with_the_split_that_it_had(tmp_path, capsys, other_split, name, conversations):
    folder = shutil.copytree(STORED / name, tmp_path / "model")
    log = write_log(tmp_path / "log.jsonl", helpdesk_log(conversations, seed=0))
    for _ in range(2):
        before = read_config(folder).summary
        perplexity_before = perplexity(folder)
        after = train_further(log, folder)
        assert f"Resuming at step {before.steps}" in capsys.readouterr().err
        assert (after.conversations, after.replies) == (before.conversations, before.replies)
        assert perplexity(folder) == pytest.approx(perplexity_before, rel=0.05)
    assert read_config(folder).format_version == 7 and Responder.load(folder).suggest("Hello", always=True)


def test_a_format_4_run_goes_on_with_its_own_scrubbing_and_limits_and_gains_a_memory(tmp_path, capsys):
    """Its log has long replies, and a company's name that was once taken for a customer's."""
    folder = shutil.copytree(STORED / "v4-tiny", tmp_path / "model")
    log = write_log(tmp_path / "log.jsonl", log_of_format_4())
    settings = SMALLEST | {"training.steps": read_config(folder).summary.steps + 2}
    train(log, folder, recipe="tiny", settings=settings)
    assert "Resuming at step" in capsys.readouterr().err and not (folder / "precedents.safetensors").exists()
    train(log, tmp_path / "new", recipe="tiny", settings=SMALLEST | {"training.steps": 1})
    old, new = (Responder.load(each).model for each in (folder, tmp_path / "new"))
    assert old.config.recipe.backbone.reply_tokens == 64 < new.config.recipe.backbone.reply_tokens
    assert "acme-tv" in new.memory.phrases.words and "acme-tv" not in old.memory.phrases.words


def change_recipe(name, tmp_path, monkeypatch):
    """As a later release might."""
    recipes = shutil.copytree(loading._FOLDER, tmp_path / "recipes", ignore=shutil.ignore_patterns("*.py*"))
    with (recipes / f"{name}.toml").open("a") as file:
        file.write("\n[stages]\nlast_steps = 7\n")
    monkeypatch.setattr(loading, "_FOLDER", recipes)


@pytest.mark.parametrize(
    ("recipe", "is_finished"), [("tiny", True), ("chvt", True), ("cvae-cl", True), ("chvt", False)]
)
def test_a_format_5_run_goes_on_with_the_recipe_that_it_began_with(tmp_path, monkeypatch, capsys, recipe, is_finished):
    folder = shutil.copytree(STORED / f"v5-{recipe}", tmp_path / "model")
    log, before = write_log(tmp_path / "log.jsonl", helpdesk_log(100, seed=0)), read_config(folder)
    for name in () if is_finished else before.files:
        (folder / name).unlink()
    change_recipe(recipe, tmp_path, monkeypatch)
    settings = COMMANDS_OF_FORMAT_5[recipe] | {"training.steps": before.summary.steps + 2}
    with pytest.raises(RejoinderError, match="holds another run"):
        train(log, folder, recipe=recipe, settings=settings | {"training.weight_decay": 0.5})
    after = train(log, folder, recipe=recipe, settings=settings)
    assert f"Resuming at step {before.summary.steps}" in capsys.readouterr().err
    assert after.validation_perplexity == pytest.approx(before.summary.validation_perplexity, rel=0.05)
    shaping = {"backbone", "latent", "loss", "stages"}
    assert read_config(folder).recipe.model_dump(include=shaping) == before.recipe.model_dump(include=shaping)


def test_a_format_6_chvt_goes_on_with_the_kl_schedule_and_the_ranking_of_its_time(tmp_path, capsys):
    folder = shutil.copytree(STORED / "v6-chvt", tmp_path / "model")
    log = write_log(tmp_path / "log.jsonl", helpdesk_log(100, seed=0))
    settings = {"backbone.width": 24, "training.matrix_learning_rate": 0.02, "training.steps": 502}
    train(log, folder, recipe="chvt", settings=COMMANDS_OF_FORMAT_5["chvt"] | settings)
    assert "Resuming at step 500" in capsys.readouterr().err
    recipe = read_config(folder).recipe
    assert (recipe.loss.kl_allowance, recipe.reply.choice, recipe.reply.z_temperature) == (2, "fit", 1)


def test_a_run_keeps_the_recipe_that_its_own_file_extended_until_it_is_overwritten(tmp_path, monkeypatch, capsys):
    log, folder = write_log(tmp_path / "log.jsonl", helpdesk_log(30, seed=0)), tmp_path / "model"
    (own := tmp_path / "own.toml").write_text('extends = "chvt"')
    train(log, folder, recipe=own, settings=SMALLEST | {"training.steps": 1})
    change_recipe("chvt", tmp_path, monkeypatch)
    train(log, folder, recipe=own, settings=SMALLEST | {"training.steps": 2})
    assert "Resuming at step 1" in capsys.readouterr().err and read_config(folder).recipe.stages.last_steps == 0
    train(log, folder, recipe=own, settings=SMALLEST | {"training.steps": 1}, overwrite=True)
    assert read_config(folder).recipe.stages.last_steps == 7


def test_an_old_model_is_evaluated_on_what_it_really_held_out(v3, log, other_split):
    assert len(recorded_training_data(v3, read_config(v3).run, [log])) == read_config(v3).summary.conversations


@pytest.mark.parametrize("missing", [["training/tokenizer.json"], MODEL_FILES], ids=["as with a base", "unfinished"])
def test_an_old_run_that_learned_a_word_which_is_now_hidden_is_left_alone(v3, log, monkeypatch, missing):
    config = read_config(v3)
    for name in missing:
        (v3 / name).unlink(missing_ok=True)
    hide_word("order", monkeypatch)
    before = snapshot(v3)
    with pytest.raises(RejoinderError, match="may have learned text that is now hidden"):
        train_further(log, v3, config)
    assert snapshot(v3) == before


def test_an_old_run_that_learned_a_personal_fact_in_common_words_is_left_alone(v3, log, monkeypatch):
    hide_word("my order", monkeypatch, "[personal]")
    with pytest.raises(RejoinderError, match="may have learned text that is now hidden"):
        train_further(log, v3)


def test_an_old_run_does_not_resume_on_other_conversations(v3, tmp_path):
    with pytest.raises(RejoinderError, match="holds another run"):
        train_further(write_log(tmp_path / "log.jsonl", helpdesk_log(300, seed=1)), v3)


def test_an_old_folder_with_garbage_among_its_weights_is_refused(v3):
    content = bytearray((v3 / "model.safetensors").read_bytes())
    content[500_000:500_064] = random.Random(0).randbytes(64)
    (v3 / "model.safetensors").write_bytes(content)
    with pytest.raises(RejoinderError, match=r"model\.safetensors is damaged"):
        Responder.load(v3)


def test_an_old_folder_with_another_models_tokenizer_is_refused(v3):
    size = read_config(v3).architecture["vocab_size"]
    texts = [message["content"][::-1] for turns in helpdesk_log(300, seed=1) for message in turns]
    for other_size, sign in ((size - 1, "tokens, and the weights are for"), (size, "it differs from")):
        TurnTokenizer.learn(texts, other_size).tokenizer.save(str(v3 / "tokenizer.json"))
        with pytest.raises(RejoinderError, match=sign):
            Responder.load(v3)


def test_a_setting_that_an_old_config_lacks_has_the_default_of_its_time():
    recipe = read_config(STORED / "v1-tiny").recipe
    assert not (recipe.privacy.scrub or recipe.reply.slots or recipe.reply.polite)


@pytest.mark.parametrize(
    "name", ["v3-tiny", "v4-tiny", "v5-chvt", "v5-cvae-cl", "v5-instant", "v5-tiny", "v6-chvt", "v6-instant"]
)
def test_an_old_runs_recipe_still_has_its_identity(name):
    record = read_run_record(STORED / name)
    assert run_identity(read_config(STORED / name).recipe, record.corpus_digest, record.seed) == record.identity


def test_an_old_run_of_a_recipe_that_extended_nothing_goes_on_unscrubbed_until_told_otherwise(tmp_path, capsys):
    """This file gave in format 5 what the built-in `chvt` did."""
    own = tmp_path / "own.toml"
    tables = former_recipes()["chvt"]
    lines = [f"{part}.{key} = {json.dumps(value)}" for part in tables for key, value in tables[part].items()]
    own.write_text("\n".join(lines))
    folder = shutil.copytree(STORED / "v5-chvt", tmp_path / "model")
    log = write_log(tmp_path / "log.jsonl", helpdesk_log(100, seed=0))
    before = read_config(folder)
    settings = COMMANDS_OF_FORMAT_5["chvt"] | {"training.steps": before.summary.steps + 2}
    train(log, folder, recipe=own, settings=settings)
    said = capsys.readouterr().err
    assert f"Resuming at step {before.summary.steps}" in said and "began unscrubbed" in said
    after = read_config(folder).recipe
    assert (after.privacy, after.reply) == (before.recipe.privacy, before.recipe.reply)

    with pytest.raises(RejoinderError, match="holds another run"):
        train(log, folder, recipe=own, settings=settings | {"privacy.scrub": True})
    train(log, folder, recipe=own, settings=settings | {"training.steps": 1}, overwrite=True)
    assert read_config(folder).recipe.privacy.scrub
