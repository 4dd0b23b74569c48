"""The manual's own commands and programs, run at toy size."""

import csv
import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer.main
from toys import TOY, serving, toy_options

import rejoinder
from rejoinder.cli import app
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.store import bundled
from rejoinder.store.folder import load_model

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ADDRESS = "http://127.0.0.1:8000"


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"))


def lines(page):
    return [line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]


def commands(page):
    """The arguments of each call of `rejoinder`, and the file that its output goes to."""
    for found in filter(None, (re.search(r"(?:^|&& |-m )rejoinder ([^>]*)(?:> (\S+))?", line) for line in lines(page))):
        yield shlex.split(found[1], comments=True), found[2]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for (name, *arguments), _ in commands(page):
        typer.main.get_command(app).commands[name].make_context(name, arguments)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8").lower())
            assert anchor in (re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings)


def test_the_everyday_pages_can_be_followed(tmp_path, monkeypatch, command, make_base, model, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(bundled, "load_bundled", lambda _: load_model(model))
    for name, seed, count in (("log.csv", 0, 100), ("held-out.csv", 1, 8), ("next-week.csv", 2, 30)):
        rows = [(n, m["role"], m["content"]) for n, turns in enumerate(helpdesk_log(count, seed)) for m in turns]
        rows.insert(0, (0, "user", "My e-mail address is ann.lee@example.com."))
        with Path(name).open("w", newline="") as file:
            csv.writer(file).writerows([("conversation_id", "speaker", "text"), *rows])
    ran = set()
    for page in ("README.md", "docs/data.md", "docs/usage.md"):
        for arguments, output in commands(ROOT / page):
            if arguments[0] in ("demo", "serve", "train-starter"):  # which have tests of their own
                continue
            toy = [
                *toy_options(),
                *[f"--base={make_base()}"] * {"--recipe", "--from", "--forget"}.isdisjoint(arguments),
            ]
            done = command(*arguments, *toy * (arguments[0] == "train"), stdin="Hello\n")
            assert done.status == 0 and (done.out or arguments[0] == "train" or done.err), (arguments, done.err)
            Path(output or "output").write_text(done.out, encoding="utf-8")
            ran.add(arguments[0])
    assert ran == {"inspect", "train", "reply", "chat", "evaluate"}

    train = rejoinder.train
    monkeypatch.setattr(
        rejoinder, "train", lambda *given, settings, **rest: train(*given, settings=TOY | settings, **rest)
    )
    for program in (*blocks(ROOT / "README.md", "python"), *blocks(ROOT / "docs/python.md", "python")):
        exec(program, {})
    assert "used in training are left out" in capsys.readouterr().out


def test_the_serving_page_can_be_followed(model, capsys, monkeypatch):
    page = ROOT / "docs/serving.md"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (call,), (program,) = [line for line in lines(page) if line.startswith("curl")], blocks(page, "python")
    with serving("--model", model) as running:
        assert ADDRESS in call and ADDRESS in program
        assert json.loads(subprocess.check_output(shlex.split(call.replace(ADDRESS, running.url))))["replies"]
        exec(program.replace(ADDRESS, running.url), {})
    assert len(capsys.readouterr().out.split("\n")) == 4
