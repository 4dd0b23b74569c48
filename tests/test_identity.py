"""What makes a run another run, and what it takes from the hub."""

import csv
import re
import shutil
from pathlib import Path

import pytest
import torch
from toys import TOY, hide_word, snapshot, toy_options, train_toy
from transformers import AutoModelForCausalLM, AutoTokenizer

from rejoinder import RejoinderError, evaluate
from rejoinder.model.backbones.causal import CausalBackbone
from rejoinder.recipes.loading import load_recipe
from rejoinder.store import hub
from rejoinder.store.config import read_config
from rejoinder.store.revisions import REVISIONS
from rejoinder.training.base_model import load_base

NAME_COLUMN = Path(__file__).parent / "cases/safety/name-column.csv"


def files_with(words, folder):
    pattern = re.compile("|".join(words).encode())
    return {path.name for path, content in snapshot(folder).items() if pattern.search(content)}


def test_naming_the_customers_column_makes_another_run_of_which_nothing_survives(tmp_path):
    settings, columns = {"backbone.vocabulary": 4096}, {"customer": "Kunde"}
    train_toy(NAME_COLUMN, tmp_path, settings=settings)
    (tmp_path / "training/.checkpoint.safetensors.partial").write_text("Damado")  # as a kill leaves it
    before = snapshot(tmp_path)
    with pytest.raises(RejoinderError, match="holds another run"):
        train_toy(NAME_COLUMN, tmp_path, settings=settings, columns=columns)
    assert snapshot(tmp_path) == before
    train_toy(NAME_COLUMN, tmp_path, settings=settings, columns=columns, overwrite=True)
    names = {row["Kunde"] for row in csv.DictReader(NAME_COLUMN.read_text().splitlines())}
    assert not files_with(names, tmp_path)


@pytest.mark.parametrize("option", [{"dates": "day-first"}, {"encoding": "cp1252"}, {"keep": ["555 0100"]}], ids=str)
def test_a_changed_reading_or_privacy_option_makes_another_run(tmp_path, log, trained, option):
    with pytest.raises(RejoinderError, match="holds another run"):
        train_toy(log, shutil.copytree(trained(), tmp_path / "model"), **option)


def test_an_encoding_is_recorded_and_used_again_in_evaluation(tmp_path, command):
    rows = (f"{n},customer,Где мой заказ {n}?\n{n},agent,Он уже в пути.\n" for n in range(20))
    (log := tmp_path / "log.csv").write_text("ticket,role,text\n" + "".join(rows), encoding="cp1251")
    model = tmp_path / "model"
    assert command("train", log, "--recipe=tiny", "--out", model, "--encoding=cp1251", *toy_options()).status == 0
    assert evaluate(log, model).samples[0].reference == "Он уже в пути."
    assert command("evaluate", log, "--encoding=cp1251", "--write-contexts", tmp_path / "contexts").status == 0
    assert "Где мой заказ" in (tmp_path / "contexts").read_text("utf-8")
    assert evaluate(tmp_path / "contexts", model, limit=1).samples[0].reference == "Он уже в пути."  # still UTF-8


def test_scrubbing_that_hides_more_makes_another_run(tmp_path, log, trained, monkeypatch):
    folder = shutil.copytree(trained(), tmp_path / "model")
    assert "tokenizer.json" in files_with(["order"], folder)
    hide_word("order", monkeypatch)
    with pytest.raises(RejoinderError, match="now scrubbed differently"):
        train_toy(log, folder)
    train_toy(log, folder, overwrite=True)
    assert "tokenizer.json" not in files_with(["order"], folder)


@pytest.fixture
def asked_of_hub(make_base, monkeypatch):
    """A stand-in hub whose newest commit is another each time. It lists the revisions that were loaded."""
    asked, commits = [], iter("abc")

    def serve(real):
        def from_pretrained(_name, revision, **options):
            asked.append(revision)
            return real(make_base(), **options)

        return from_pretrained

    for family in (AutoModelForCausalLM, AutoTokenizer):
        monkeypatch.setattr(family, "from_pretrained", serve(family.from_pretrained))
    monkeypatch.setattr(hub, "hf_hub_download", lambda _, name: f"snapshots/{next(commits) * 40}/{name}")
    return asked


@pytest.mark.parametrize("base", ["someone/model", "HuggingFaceTB/SmolLM2-360M-Instruct"])
def test_a_base_stays_at_the_commit_that_the_run_began_with(tmp_path, log, asked_of_hub, base):
    for steps in (2, 3):
        train_toy(log, tmp_path, "pretrained", {"training.steps": steps}, base=base)
    commit = REVISIONS.get(base, "a" * 40)
    assert asked_of_hub == [commit] * 4 and read_config(tmp_path).revisions == {base: commit}


@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        ("mistral", {"sliding_window": 32}),
        ("gemma3_text", {"sliding_window": 32, "head_dim": 8}),
        ("qwen2", {"sliding_window": 32, "use_sliding_window": True, "max_window_layers": 1}),
        ("gpt_neo", {"window_size": 32, "attention_types": ((("global", "local", "global"), 1),), "num_layers": 3}),
    ],
)
def test_a_base_with_a_narrower_window_than_we_read_is_refused(make_base, model_type, options):
    settings = TOY | {"backbone.base": str(make_base(model_type, **options))}
    with pytest.raises(RejoinderError, match="sliding window of 32 tokens"):
        load_base(load_recipe("pretrained", settings).backbone)


@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        ("mistral", {"sliding_window": 73}),  # the start token, the context and the reply
        ("qwen2", {"sliding_window": 32, "use_sliding_window": False}),
        ("qwen2", {"sliding_window": 32, "use_sliding_window": True, "max_window_layers": 3}),
    ],
)
def test_a_window_that_is_wide_enough_or_unused_changes_nothing(make_base, model_type, options):
    folder, ids = make_base(model_type, **options), torch.arange(5, 78)[None]
    networks, _ = load_base(load_recipe("pretrained", TOY | {"backbone.base": str(folder)}).backbone)
    backbone, stock = CausalBackbone(networks.main), AutoModelForCausalLM.from_pretrained(folder)
    torch.testing.assert_close(backbone.logits(backbone.states(ids)), stock(ids).logits, atol=1e-4, rtol=1e-4)
