import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
from toys import train_toy, write_log

from rejoinder import RejoinderError, Responder, evaluate
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.readers.corpus import load_corpus
from rejoinder.store.folder import load_model, save_model
from rejoinder.training import train as training
from rejoinder.training.batches import Batches
from rejoinder.training.examples import make_examples

CHECKED_FILES = ["model.safetensors", "tokenizer.json", "lexicon.json", "memory.json", "memory.safetensors"]


@pytest.fixture
def folder(tmp_path, trained):
    return shutil.copytree(trained(), tmp_path / "model")


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("model_type", ["llama", "gpt2"])
def test_a_folder_is_complete_by_itself(tmp_path, log, make_base, model_type):
    base = shutil.copytree(make_base(model_type), tmp_path / "base")
    summary = train_toy(log, tmp_path / "model", "pretrained", {"training.steps": 20}, base=base)
    shutil.rmtree(base)
    shutil.rmtree(tmp_path / "model/training")
    assert {path.name for path in (tmp_path / "model").glob("[!.]*")} == {*CHECKED_FILES, "config.json", "README.md"}
    assert not any(str(tmp_path) in (tmp_path / "model" / name).read_text() for name in ("config.json", "README.md"))
    # With adapters merged and the weights read back, it is still the model that was validated, but for fp16.
    model = load_model(tmp_path / "model")
    examples = make_examples(load_corpus([log], [], [], 0).valid, model.tokenizer, model.config.recipe.backbone)
    (batch,) = Batches(examples, torch.zeros(1000, dtype=torch.long), 256, 0).sample(256, model.system.device)
    perplexity = (model.system(batch).nll.sum() / batch.replies.lengths.sum()).exp().item()
    assert perplexity == pytest.approx(summary.validation_perplexity, rel=1e-3)
    assert "lookup" not in evaluate(log, tmp_path / "model", limit=5).scores


@pytest.mark.parametrize("recipe", ["pretrained", "gpt2"])
def test_a_pretrained_model_is_stored_in_half_the_room_and_answers_as_it_did(
    tmp_path, log, stand_ins, monkeypatch, recipe
):
    def answers(model):
        settings = [{"reply.engine": engine, "reply.memory": False} for engine in ("plain", "fast")]
        return [Responder(model, each).suggest("Where is my lamp?", always=True) for each in settings]

    def remember_and_save(model, system, folder):
        if system:
            at_the_end["weights"] = {name: weight.clone() for name, weight in system.state_dict().items()}
            at_the_end["answers"] = answers(model)
        save_model(model, system, folder)

    at_the_end = {}
    monkeypatch.setattr(training, "save_model", remember_and_save)
    train_toy(log, tmp_path, recipe, stand_ins(recipe) | {"training.steps": 60})
    stored = safetensors.torch.load_file(tmp_path / "model.safetensors")
    assert {weight.dtype for weight in stored.values() if weight.ndim == 2} == {torch.float16}
    size_in_fp32 = sum(4 * weight.numel() for weight in stored.values())
    assert (tmp_path / "model.safetensors").stat().st_size < 0.55 * size_in_fp32
    loaded = load_model(tmp_path)
    torch.testing.assert_close(dict(loaded.system.cpu().state_dict()), at_the_end["weights"], atol=0, rtol=0)
    assert all(at_the_end["answers"]) and answers(loaded) == at_the_end["answers"]


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json", "memory.json"])
def test_a_cut_off_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(RejoinderError, match=f"{name} is damaged"):
        Responder.load(folder)
    (folder / name).unlink()
    shutil.rmtree(folder / "training")
    with pytest.raises(RejoinderError, match=name):
        Responder.load(folder)


@pytest.mark.parametrize("name", CHECKED_FILES)
def test_one_changed_bit_is_found(folder, name):
    flip_a_bit(folder / name)
    with pytest.raises(RejoinderError, match=f"{name} is damaged"):
        Responder.load(folder)


@pytest.mark.parametrize("name", ["tokenizer.json", "model.safetensors"])
def test_a_file_of_another_model_of_the_same_size_is_refused(folder, tmp_path, name):
    train_toy(write_log(tmp_path / "other.jsonl", helpdesk_log(200, seed=1)), tmp_path / "other")
    shutil.copy(tmp_path / "other" / name, folder)
    with pytest.raises(RejoinderError, match=f"{name} is damaged or belongs to another model"):
        Responder.load(folder)


def test_the_card_and_the_settings_may_be_edited(folder):
    config = json.loads((folder / "config.json").read_text())
    config["recipe"]["reply"]["blocked"] = ["lamp"]
    for name, text in (("config.json", json.dumps(config)), ("README.md", "Ours.")):
        (folder / name).write_text(text)
    model = load_model(folder)
    assert model.config.recipe.reply.blocked == ("lamp",)


def test_a_run_does_not_resume_from_a_damaged_checkpoint(folder, log):
    flip_a_bit(folder / "training/checkpoint.safetensors")
    with pytest.raises(RejoinderError, match=r"checkpoint\.safetensors is damaged"):
        train_toy(log, folder)


def test_a_run_does_not_resume_with_another_tokenizer(folder, log):
    TurnTokenizer.learn(["other words"] * 3, 500).tokenizer.save(str(folder / "training/tokenizer.json"))
    with pytest.raises(RejoinderError, match="tokenizer has changed"):
        train_toy(log, folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 99}, "Upgrade Rejoinder"),
        ({"model_type": "llama"}, "not a Rejoinder model"),
        ({"marks": None}, "damaged: marks"),
        ({"architecture": {"model_type": "mine", "auto_map": {"AutoConfig": "code.Config"}}}, "damaged"),
    ],
)
def test_a_config_that_is_not_ours_to_read_is_refused(folder, change, cause):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | change))
    with pytest.raises(RejoinderError, match=cause):
        Responder.load(folder)


def test_a_full_disk_leaves_the_old_model_whole(folder, trained, monkeypatch):
    def fail(_model, path, **_):
        Path(path).write_bytes(b"half")
        raise OSError("No space left on device")

    before = {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    other = load_model(trained("transformer"))
    monkeypatch.setattr(safetensors.torch, "save_model", fail)
    with pytest.raises(RejoinderError, match="No space left"):
        save_model(other, other.system, folder)
    assert {path: path.read_bytes() for path in folder.iterdir() if path.is_file()} == before


def test_a_crash_while_files_are_swapped_leaves_no_mixed_model_and_is_repaired(tmp_path, log, monkeypatch):
    replace = Path.replace

    def crash(draft, target):
        if target.name == "README.md":
            raise KeyboardInterrupt
        return replace(draft, target)

    train_toy(log, tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", crash)
        train_toy(log, tmp_path, seed=1, overwrite=True)
    replies = Responder.load(tmp_path).suggest("Hello", always=True)
    train_toy(log, tmp_path, seed=1)
    assert replies and Responder.load(tmp_path).suggest("Hello", always=True) == replies
    assert not (tmp_path / ".ready").exists()
