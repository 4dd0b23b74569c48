import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
from toys import train_toy

from rejoinder import RejoinderError, Responder, evaluate
from rejoinder.corpus.loading import load_corpus
from rejoinder.store.files import MODEL_FILES
from rejoinder.store.folder import load_model, save_model
from rejoinder.training.batches import Batches
from rejoinder.training.examples import make_examples


@pytest.fixture
def folder(tmp_path, trained):
    return shutil.copytree(trained(), tmp_path / "model")


@pytest.mark.parametrize("model_type", ["llama", "gpt2"])
def test_a_folder_is_complete_by_itself(tmp_path, log, make_base, model_type):
    base = shutil.copytree(make_base(model_type), tmp_path / "base")
    summary = train_toy(log, tmp_path / "model", "pretrained", {"training.steps": 20}, base=base)
    shutil.rmtree(base)
    shutil.rmtree(tmp_path / "model/training")
    assert {path.name for path in (tmp_path / "model").glob("[!.]*")} == set(MODEL_FILES)
    assert not any(str(tmp_path) in (tmp_path / "model" / name).read_text() for name in ("config.json", "README.md"))
    # With adapters merged and the weights read back, it is still the model that was validated.
    model = load_model(tmp_path / "model")
    examples = make_examples(load_corpus([log], [], [], 0).valid, model.tokenizer, model.config.recipe.backbone)
    (batch,) = Batches(examples, torch.zeros(1000, dtype=torch.long), 256, 0).sample(256, model.system.device)
    perplexity = (model.system(batch).nll.sum() / batch.replies.lengths.sum()).exp().item()
    assert perplexity == pytest.approx(summary.validation_perplexity, rel=1e-4)
    assert "lookup" not in evaluate(log, tmp_path / "model", limit=5).scores


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json", "replies.json"])
def test_a_cut_off_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(RejoinderError, match=f"{name} is damaged"):
        Responder.load(folder)
    (folder / name).unlink()
    shutil.rmtree(folder / "training")
    with pytest.raises(RejoinderError, match=name):
        Responder.load(folder)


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
    with pytest.raises(RejoinderError, match="has not finished"):
        Responder.load(tmp_path)
    train_toy(log, tmp_path, seed=1)
    assert Responder.load(tmp_path).suggest("Hello")
