"""The command line, and what importing the package loads."""

import json
import subprocess
import sys
from typing import get_args

import pytest
from toys import messages, run_process, write_log

import rejoinder
from rejoinder import Responder
from rejoinder.dialogues.synthetic import UNSEEN, helpdesk_log


def test_help_does_not_import_torch():
    code = "import sys, rejoinder.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_result_types_of_the_plain_install_do_not_import_torch():
    names = "Answer, Kind, Report, Suggestion, SystemComparison, TrainingSummary"
    code = f"import sys; from rejoinder import {names}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_exported_name_exists_and_so_does_what_each_call_returns():
    exported = [getattr(rejoinder, name) for name in rejoinder.__all__]
    for call in (rejoinder.train, rejoinder.evaluate, rejoinder.compare, rejoinder.reproduce, Responder.suggest):
        returned = call.__annotations__["return"]
        assert all(each in exported for each in get_args(returned) or [returned])


def test_the_demo_runs_offline_on_conversations_it_has_not_seen(tmp_path):
    done = run_process("demo", "--minutes=0.2", HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path))
    assert done.returncode == 0 and "synthetic" in done.stderr
    assert done.stdout.count("\n  1. ") == len(UNSEEN)
    assert not {turns[0] for turns in UNSEEN} & {turns[0]["content"] for turns in helpdesk_log(2000, seed=0)}


def test_reply_prints_a_json_line_per_conversation_in_order(tmp_path, trained, command):
    file = write_log(tmp_path / "in.jsonl", [messages(*turns) for turns in UNSEEN[::-1]])
    lines = command("reply", "--model", trained(), "--input", file, "--json", "-n", 2).out.splitlines()
    responder = Responder.load(trained())
    expected = [[found.text for found in responder.suggest(turns, n=2)] for turns in UNSEEN[::-1]]
    assert all(expected)
    assert [[reply["text"] for reply in json.loads(line)["replies"]] for line in lines] == expected


def test_text_cannot_control_the_terminal(tmp_path, trained, command):
    file = write_log(tmp_path / "in.jsonl", [messages("[bold]Hi\x1b[2J\x07")])
    assert command("reply", "--model", trained(), "--input", file).out.startswith("> [bold]Hi\\x1b[2J\\x07\n")


def test_chat_carries_the_picked_reply_forward_and_can_start_over(trained, command):
    responder, request = Responder.load(trained()), UNSEEN[0][0]
    first = responder.suggest([request], n=2)
    second = responder.suggest([request, first[1].text, "Thanks."], n=2)
    done = command("chat", "--model", trained(), "-n", 2, stdin=f"{request}\n2\nThanks.\n/new\n{request}\n")
    assert done.status == 0 and second
    assert [line[5:] for line in done.out.splitlines()] == [found.text for found in first + second + first]


def test_evaluate_prints_a_table_or_json(trained, log, command):
    report = json.loads(command("evaluate", log, "--model", trained(), "--json").out)
    text = command("evaluate", log, "--model", trained()).out
    assert f"{report['scores']['lookup']['match']['value']:.1f} ±" in text
    assert f"Perplexity {report['likelihood']['perplexity']['value']:.1f}" in text and report["verdicts"][0] in text


def test_a_recipe_file_extends_a_built_in_one(tmp_path, log, command):
    recipe = tmp_path / "mine.toml"
    recipe.write_text('extends = "tiny"\n[latent]\ncodes = 5\n[training]\nsteps = 1\nchecked_replies = 1\n')
    assert command("train", log, "--recipe", recipe, "--out", tmp_path / "model").status == 0
    stored = Responder.load(tmp_path / "model").model.config.recipe
    assert (stored.name, stored.latent.codes, stored.loss.contrastive > 0) == ("mine", 5, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train missing.csv --out m", "missing.csv: cannot be read: No such file"),
        ("train . --out m", "holds no file of a known kind"),
        ("train empty --out m", "empty: the file is empty"),
        ("train cut --out m", "cut, line 2"),
        ("train binary --out m", "binary: a binary file"),
        ("train one --out m", "at least two conversations"),
        ("train LOG --out one", "is a file"),
        ("train LOG --out one/m --recipe tiny", "Not a directory"),
        ("train LOG --out m --recipe huge", "no recipe 'huge'"),
        ("train LOG --out m --recipe cut.toml", "not a readable recipe"),
        ("train LOG --out m --minutes 0", "training.minutes"),
        ("train LOG --out m --minutes nan", "training.minutes"),
        ("train LOG --out m --seed -1", "seed must be"),
        ("train LOG --out m --set latent.cods=3", "latent.cods: there is no such setting"),
        ("train LOG --out m --set codes=3", "SECTION.KEY"),
        ("train LOG --out m --set latent.codes", "KEY=VALUE"),
        ("train LOG --out m --set backbone.heads=7", "multiple of heads"),
        ("train LOG --out m --reply-as nobody", "nobody is called"),
        ("train LOG --out m --colour", "No such option"),
        ("reply Hi --model nowhere", "no such model folder"),
        ("reply Hi --model .", "not a Rejoinder model"),
        ("reply --model MODEL", "either the turns"),
        ("reply Hi --model MODEL -n 0", "-n"),
        ("reply Hi --model MODEL -n 1000", "from 1 to 32"),
        ("reply Hi --model MODEL --method luck", "no method 'luck'"),
        ("reply Hi --model MODEL --set latent.codes=3", "only reply.*"),
        ("evaluate LOG", "either --model or --replies"),
        ("evaluate LOG --replies LOG", "line 1: expected"),
    ],
)
def test_a_mistake_gets_its_cause_and_a_failing_status(tmp_path, monkeypatch, log, trained, command, arguments, cause):
    monkeypatch.chdir(tmp_path)
    line = json.dumps({"messages": messages("Hi", "Hello")}).encode()
    for name, content in {
        "empty": b"",
        "one": line,
        "cut": line + b"\n" + line[:20],
        "binary": bytes(range(256)),
    }.items():
        (tmp_path / name).write_bytes(content)
    done = command(*({"LOG": log, "MODEL": trained()}.get(word, word) for word in arguments.split()))
    assert done.status and not done.out and cause in done.err
    assert not (tmp_path / "m").exists()


def test_a_failed_download_says_what_to_do(tmp_path, log):
    done = run_process("train", log, "--out", tmp_path / "model", HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path / "cache"))
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "SmolLM2" in done.stderr and "downloaded" in done.stderr and "--recipe tiny" in done.stderr
