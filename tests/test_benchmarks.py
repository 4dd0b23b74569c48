"""Every benchmark runs at toy size, without the network. What it prints is checked, and never its times."""

import re
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch
from toys import toy_options, train_toy, write_log

from rejoinder.dialogues.synthetic import helpdesk_log

ROOT = Path(__file__).parents[1]
NUMBER = r"\d[\d,]*(\.\d+)?"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")


@pytest.fixture
def app(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return import_module("benchmarks.__main__").app


@pytest.fixture
def benchmark(app, capsys, monkeypatch):
    """Runs `python -m benchmarks` in this process, and returns what it prints."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("benchmarks.peers.thread_counts", lambda: [1])
    monkeypatch.setattr("benchmarks.answering._BANDWIDTH_BYTES", 2**20)

    def run(*arguments):
        capsys.readouterr()
        assert app(list(map(str, arguments)), standalone_mode=False) is None
        return capsys.readouterr().out

    threads = torch.get_num_threads()
    yield run
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Conversations of various lengths, each of which ends with a message to answer."""
    conversations = [turns[: 1 + 2 * (number % 2)] for number, turns in enumerate(helpdesk_log(60, seed=5))]
    return write_log(tmp_path_factory.mktemp("benchmarks") / "conversations.jsonl", conversations)


def tables(printed):
    """Returns each Markdown table as its heading, and its rows' other cells by their first."""
    parsed = []
    for heading, rule, body in re.findall(r"(?m)^(\| .*)\n(\|---.*)\n((?:\| .*\n)+)", printed):
        assert {line.count("|") for line in (rule, *body.splitlines())} == {heading.count("|")}
        rows = [line.strip("| ").split(" | ") for line in body.splitlines()]
        assert all(re.fullmatch(f"{NUMBER}(%| to {NUMBER})?", cell) for row in rows for cell in row[1:]), body
        parsed.append((heading.strip("| ").split(" | "), {row[0]: row[1:] for row in rows}))
    return parsed


def started(printed):
    """Returns the commands whose start-up was measured."""
    return re.findall(r"(?m)^`(.*)` in a new process: .* s .*, at most [1-9]\d* MB\.$", printed)


def test_every_benchmark_has_a_test(app):
    names = [command.callback.__name__ for command in app.registered_commands]
    assert names
    for name in names:
        assert any(test.startswith(f"test_{name}_") for test in globals()), name


def test_answering_compares_with_each_peer_or_says_that_it_is_left_out(benchmark, data, trained):
    printed = benchmark("answering", data, trained(), "--rounds=2", "--context-tokens=32", "--starts=1")
    ((heading, rows),) = tables(printed)
    assert heading == [trained().name, "ms", "times ours", "middle 80%"]
    ours, only_writing, transformers, *others = rows
    assert ours.startswith("Rejoinder") and "only writing" in only_writing
    assert transformers.startswith("transformers `generate`")
    timed = [name.split(",")[0] for name in others]
    left_out = re.findall(r"(?m)^(.*) is left out: .+\.$", printed)
    assert sorted(timed + left_out) == ["CTranslate2", "llama.cpp"]
    assert re.findall(r"A step of (\d+) takes .* of the limit", printed) == ["1", "8"]
    assert started(printed) == ["--help", "reply"]


def test_chat_compares_a_model_with_acts_with_its_bare_base(benchmark, data, log, make_base, tmp_path):
    base = make_base("llama")
    train_toy(log, tmp_path, "chat", base=base)
    printed = benchmark("chat", data, tmp_path, "--rounds=2", "--starts=1", "--base", base)
    ((_, rows),) = tables(printed)
    assert list(rows) == ["Rejoinder", "transformers, bf16"]
    assert started(printed) == ["--help", "reply"]


def test_support_times_replies_completions_and_phrase_lookup(benchmark, data, trained):
    ((heading, rows),) = tables(benchmark("support", data, trained(), "--replies=2"))
    assert heading == [trained().name, "median ms", "90th percentile"]
    assert list(rows) == ["Three whole replies", "A completion", "Phrase lookup"]


def test_features_times_each_way_of_asking_through_each_interface(benchmark, data, trained):
    ((heading, rows),) = tables(benchmark("features", data, trained(), "--rounds=1", "--large=50"))
    assert heading[1:] == ["Python, ms", "HTTP, ms", "A new process, ms"]
    assert {"Three replies", "Three replies, after 50 turns", "A completion", "From a list of 50"} < rows.keys()


def test_commands_times_each_on_a_part_of_the_log_and_on_all(benchmark, log, monkeypatch):
    monkeypatch.setattr("benchmarks.features._SMALL_LOG", 60)
    ((heading, rows),) = tables(benchmark("commands", log))
    assert heading[1] == "60 conversations" != heading[2]
    assert list(rows) == ["`inspect`", "`train --recipe instant`", "`reply --input`", "`evaluate`"]


def test_neighbours_finds_no_reply_that_depends_on_its_batch(benchmark, data, trained):
    printed = benchmark("neighbours", data, trained(), "--count=5")
    assert printed == "0 of 5 conversations get other replies in a batch than alone.\n"


def test_training_compares_with_a_plain_loop_and_with_the_literal_pass(benchmark, data, make_base):
    printed = benchmark("training", data, "--rounds=2", "--base", make_base("llama"), *toy_options())
    assert [(heading[0], *rows) for heading, rows in tables(printed)] == [
        ("The same replies", "Rejoinder", "transformers, a pair per row"),
        ("Self-separation, K = 8", "Rejoinder", "The literal K-fold pass"),
    ]


def test_scaling_measures_every_stage(benchmark, data):
    """One size is enough, and each costs a new process."""
    ((heading, rows),) = tables(benchmark("scaling", data, "--smallest=300", "--largest=300", *toy_options()))
    assert heading == ["Stage", "300 turns: seconds", "peak MB"]
    assert {"Reading", "Scrubbing", "Clustering", "The memory", "Tokenising", "Mining for 5 batches"} <= rows.keys()
    assert all(int(peak) > 0 for _, peak in rows.values())


def test_serving_answers_one_client_and_several_without_errors(benchmark, data, trained):
    ((heading, rows),) = tables(benchmark("serving", data, trained(), "--clients=3", "--seconds=0.2"))
    assert list(rows) == ["1", "3"]
    for clients, cells in rows.items():
        row = dict(zip(heading[1:], cells, strict=True))
        assert int(row["Answers"]) >= int(clients)
        assert row["Errors"] == "0"
