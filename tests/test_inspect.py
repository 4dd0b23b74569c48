"""What `inspect` counts and writes."""

import json
import os
import stat
import sys
from collections import Counter
from pathlib import Path

import pytest

from rejoinder.cli import inspect
from rejoinder.dialogues import spool
from rejoinder.dialogues.customers import Customers
from rejoinder.readers import inspection, read_dialogues

CASES = Path(__file__).parent / "cases/safety"


@pytest.mark.parametrize("option", ["--write", "--write-replies"])
def test_nothing_is_written_while_the_sides_are_unclear(command, tmp_path, option):
    done = command("inspect", CASES / "sides-swapped.csv", option, tmp_path / "out")
    assert done.status == 1 and "--reply-as" in done.err and not list(tmp_path.iterdir())


def test_a_failure_while_writing_leaves_neither_file(command, log, tmp_path, monkeypatch):
    def failing(_):
        yield "A first reply.\n"
        raise OSError("No space left on device")

    monkeypatch.setattr(inspect, "_recurring", failing)
    done = command("inspect", log, "--write", tmp_path / "a", "--write-replies", tmp_path / "b")
    assert "No space" in done.err and not list(tmp_path.iterdir())


def test_where_to_write_is_checked_before_reading(command, tmp_path):
    assert "no folder" in command("inspect", "absent.csv", "--write", tmp_path / "a/b").err
    both = "--write", tmp_path / "a", "--write-replies", tmp_path / "a"
    assert "different files" in command("inspect", "absent.csv", *both).err


def test_references_are_scrubbed_in_a_file_that_only_its_owner_can_read(command, tmp_path):
    out = tmp_path / "out"
    command("inspect", CASES / "references.jsonl", "--write", out)
    (reference,) = json.loads(out.read_text().split("\n")[0])["references"]
    assert "Thanks" in reference and not any(value in reference for value in ("Orla", "Venn", "@", "4111"))
    assert os.name == "nt" or stat.S_IMODE(out.stat().st_mode) == 0o600


def test_a_customer_counts_once_in_the_replies_and_in_the_written_file(command, tmp_path):
    clean = tmp_path / "clean.jsonl"
    replies = tmp_path / "replies.txt"
    command("inspect", CASES / "repeat-customer-named.csv", "--write", clean, "--write-replies", replies)
    assert "You are welcome." in replies.read_text() and "prescription" not in replies.read_text()
    written = read_dialogues([clean])
    numbers = zip(written, Customers(written).numbers, strict=True)
    theirs = [number for dialogue, number in numbers if "prescription" in dialogue.turns[0].text]
    assert sorted(Counter(theirs).values()) == [1, 3]  # one customer asked three times


def test_a_large_log_is_counted_whole_and_scrubbed_in_part_unless_all_is_asked_for(command, tmp_path, monkeypatch):
    def inspected(*options):
        return json.loads(command("inspect", CASES / "repeat-customer.csv", "--json", *options).out)

    whole = inspected("--write", tmp_path / "small")
    monkeypatch.setattr(inspection, "SAMPLED_CHARACTERS", 5000)
    monkeypatch.setattr(inspection, "TURNS_IN_MEMORY", 10)
    monkeypatch.setattr(spool, "_MAX_ITEMS_IN_LIST", 10)
    assert inspected("--all") == inspected("--write", tmp_path / "large") == whole
    assert (tmp_path / "large").read_text() == (tmp_path / "small").read_text()
    sampled = inspected()
    assert 0 < sampled["scrubbed_conversations"] < whole["scrubbed_conversations"] == whole["conversations"]
    assert all(sampled[key] == whole[key] for key in ("conversations", "turns", "replies", "dropped", "speakers"))
    assert "--all" in command("inspect", CASES / "repeat-customer.csv").out


def test_progress_shows_on_a_terminal_only(command, monkeypatch):
    assert command("inspect", CASES / "repeat-customer.csv").err == ""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda _: True)
    done = command("inspect", CASES / "repeat-customer.csv", "--json")
    assert "Reading rows" in done.err and "Scrubbing" in done.err and json.loads(done.out)["replies"]
