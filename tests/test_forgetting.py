"""`train --forget`: a customer asks to be forgotten."""

import csv
import shutil

import pytest
from toys import TOY, same_weights, snapshot

from rejoinder import RejoinderError, train
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.store.config import read_config
from rejoinder.training.trainer import Stepper

HEADER = ("conversation_id", "speaker", "text", "customer_id")
ANN = [
    ("4071", "My name is Annika Quellmalz, and my zebra ate the tent.", "Your zebra is safe with us."),
    ("4071", "Write to annika.q@example.com or call +44 7700 900123.", "Your zebra is safe with us."),
    ("", "It is me again, on 07700 900123. My zebra is ill.", "Your zebra is safe with us."),
]
TRACES = [b"annika", b"quellmalz", b"zebra", b"7700 900123", b"customer 4071", b'"4071"']
OPEN = {"privacy.scrub": False, "training.checked_replies": 0}  # so that all of theirs is learned


def write_table(path, others, rows=()):
    """Each of the `others` is another customer's."""
    numbered = [(str(5000 + n), *(m["content"] for m in turns)) for n, turns in enumerate(others)]
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(HEADER)
        for number, (customer, *texts) in enumerate([*numbered, *rows]):
            table.writerows((number, ("customer", "agent")[i % 2], text, customer) for i, text in enumerate(texts))
    return path


def traces_in(folder):
    everything = b" ".join(snapshot(folder).values()).lower()
    return [trace for trace in TRACES if trace in everything]


def instant(data, out, **options):
    return train(data, out, **{"recipe": "instant", "settings": OPEN} | options)


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "log.csv", helpdesk_log(40, seed=0), ANN)


@pytest.fixture
def folder(table, tmp_path):
    instant(table, tmp_path / "model")
    assert traces_in(tmp_path / "model")
    return tmp_path / "model"


def test_nothing_of_theirs_is_left_and_the_model_is_the_one_that_never_met_them(table, tmp_path, command):
    folder, without = tmp_path / "model", write_table(tmp_path / "without.csv", helpdesk_log(40, seed=0))
    options = {"recipe": "tiny", "settings": TOY | OPEN}
    train(table, folder, keep=["Annika Quellmalz"], **options)
    for leftover in ("training/.checkpoint.safetensors.partial", ".saving/memory.json", "training/stages/a/b"):
        (folder / leftover).parent.mkdir(parents=True, exist_ok=True)
        (folder / leftover).write_text("zebra")
    assert b"zebra" in (folder / "tokenizer.json").read_bytes()

    done = command("train", table, "--out", folder, "--forget", "annika.q@example.com")
    assert done.status == 0 and "Left out 3 conversations" in done.err and not traces_in(folder)
    train(without, tmp_path / "never", **options)
    assert same_weights(folder, tmp_path / "never")
    for name in ("tokenizer.json", "lexicon.json", "memory.json", "memory.safetensors", "training/fingerprints.bin"):
        assert (folder / name).read_bytes() == (tmp_path / "never" / name).read_bytes()
    ours, theirs = ({p.relative_to(each) for p in snapshot(each)} for each in (folder, tmp_path / "never"))
    assert {path.name for path in ours ^ theirs} == {"forgotten.json"}

    train(table, folder, keep=["Annika Quellmalz"], **options)
    assert same_weights(folder, tmp_path / "never") and not traces_in(folder)


@pytest.mark.parametrize(
    "identifier",
    ["4071", "customer_id=4071", " Annika.Q@Example.com", "07700-900123", "annika quellmalz", "Quellmalz, Annika"],
)
def test_any_identifier_finds_all_their_conversations(table, folder, capsys, identifier):
    train(table, folder, forget=identifier)
    assert "Left out 3 conversations" in capsys.readouterr().err and not traces_in(folder)


@pytest.mark.parametrize("identifier", ["407", "annika.q@example.co", "Annika Lee", "tent", "", "@", "Bea Stone"])
def test_an_identifier_that_is_no_one_customers_changes_nothing(tmp_path, folder, identifier):
    namesakes = [(str(n), "My name is Bea Stone.", "Hello!") for n in (1, 2)]
    table, before = write_table(tmp_path / "more.csv", helpdesk_log(40, seed=0), ANN + namesakes), snapshot(folder)
    with pytest.raises(RejoinderError, match=r"no conversation has|fits 2 different customers"):
        train(table, folder, forget=["4071", identifier])
    assert snapshot(folder) == before


def test_a_mention_by_another_goes_too_but_not_a_neighbour(tmp_path, capsys):
    rows = [
        ("4071", "My name is Annika Quellmalz. My postcode is SW1A 2AB.", "Thanks."),
        ("8", "I ordered it for annika quellmalz", "Thanks."),
        ("8", "And where is my lamp?", "On its way."),
        ("9", "My postcode is SW1A 2AB.", "Thanks."),
    ]
    table = write_table(tmp_path / "Chat with Annika Quellmalz.csv", helpdesk_log(20, seed=0), rows)
    for options in ({"forget": "4071"}, {"overwrite": True}):
        instant(table, tmp_path / "model", **options)
        assert "Left out 2 conversations" in capsys.readouterr().err and not traces_in(tmp_path / "model")


def test_they_stay_out_of_later_runs(table, folder, tmp_path, capsys):
    instant(table, folder, forget="4071")
    again = [("", "I am at annika.q@example.com, about my zebra.", "Which zebra?"), ("4071", "Zebra?", "Which zebra?")]
    new = write_table(tmp_path / "new.csv", helpdesk_log(20, seed=1), ANN + again)
    capsys.readouterr()
    instant(table, folder)
    instant(new, tmp_path / "next", from_model=folder)
    instant([table, new], tmp_path / "next", overwrite=True)
    assert capsys.readouterr().err.count("forgotten earlier") == 3
    assert not traces_in(folder) and not traces_in(tmp_path / "next")


def test_a_chain_needs_all_its_logs(table, folder, tmp_path):
    new = write_table(tmp_path / "new.csv", helpdesk_log(50, seed=1), [("4071", "Zebra?", "Yes.")])
    instant(new, folder, from_model=folder)
    before = snapshot(folder)
    with pytest.raises(RejoinderError, match=r"needs every log.*log\.csv, .*new\.csv, or add --overwrite"):
        train(new, folder, forget="4071")
    assert snapshot(folder) == before
    assert train([table, new], folder, forget="4071").conversations > 70
    assert not traces_in(folder) and read_config(folder).past is None


def test_a_model_that_has_learned_from_them_is_not_carried_on(table, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    folder, new = tmp_path / "model", write_table(tmp_path / "new.csv", helpdesk_log(20, seed=1))
    train(table, folder, recipe="tiny", settings=TOY)
    copy, before = shutil.copytree(folder, tmp_path / "copy"), snapshot(folder)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Stepper, "update", stop)
        train(table, folder, forget="4071")
    assert before.items() <= snapshot(folder).items()
    with pytest.raises(RejoinderError, match="Repeat the command with --forget"):
        train(new, tmp_path / "next", from_model=folder)
    train(table, folder, forget="4071")
    with pytest.raises(RejoinderError, match="who was forgotten in"):
        train(new, folder, from_model=copy, overwrite=True)


def test_an_interrupted_run_without_them_resumes(table, tmp_path, monkeypatch, capsys):
    def stop(*_):
        raise KeyboardInterrupt

    options = {"recipe": "tiny", "settings": TOY | {"training.checkpoint_seconds": 0}}
    for customers in (["4071"], ["4071", "5001"]):  # into a new folder, and then in place of its model
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Stepper, "update", stop)
            train(table, tmp_path / "model", forget=customers, **options)
        train(table, tmp_path / "model", forget=customers, **options)
        assert "Resuming at step 0" in capsys.readouterr().err
