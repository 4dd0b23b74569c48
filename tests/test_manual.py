"""The manual's own commands and programs, run at toy size, and the names and links that it gives."""

import csv
import json
import re
import shlex
import subprocess
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer.main
from toys import TOY, serving, toy_options

import rejoinder
from rejoinder.cli import app
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.recipes.loading import load_recipe
from rejoinder.store import bundled
from rejoinder.store.folder import load_model

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
SOURCE = ROOT / "src/rejoinder"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
ADDRESS = "http://127.0.0.1:8000"
# The replies in every log of these tests, from which a model's suggestions must come.
AGENT_REPLIES = {turn["content"] for turns in helpdesk_log(400, seed=0) for turn in turns[1::2]}


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", read(page))


def lines_of(block):
    return block.replace("\\\n", "").splitlines()


def commands(page):
    """The arguments of each call of `rejoinder`, and the file that its output goes to."""
    for block in blocks(page, "sh"):
        for line in lines_of(block):
            call = re.search(r"(?:^|&& |-m )rejoinder ([^>]*)(?:> (\S+))?", line)
            if call:
                yield shlex.split(call[1], comments=True), call[2]


def examples(page):
    """Each block of commands that is directly followed by its output, with that output."""
    return re.findall(r"```sh\n([^`]*)```\n\n```text\n([^`]*)```", read(page))


def code_spans(text):
    return re.findall(r"`([^`\n]+)`", re.sub(r"(?ms)^```.*?^```", "", text))


def assert_shown(shown, printed):
    """The manual may space an output differently, round its decimals, and put `...` for a part of it.

    Decimals need only be close, since another processor may round differently. A margin after ± may be any number.
    """
    pattern = ""
    figures = []
    for token in re.findall(r"\.\.\.|± \d+\.\d+|\d+\.\d+|\w+|\S", shown):
        if token == "...":
            pattern += ".*?"
        elif token.startswith("± "):
            pattern += r"\s*± \d+\.\d+"
        elif re.fullmatch(r"\d+\.\d+", token):
            pattern += r"\s*(\d+\.\d+)"
            figures.append(float(token))
        else:
            pattern += r"\s*" + re.escape(token)
    match = re.fullmatch(pattern + r"\s*", printed, re.DOTALL)
    assert match, f"The manual shows:\n{shown}\nThe command prints:\n{printed}"
    assert list(map(float, match.groups())) == pytest.approx(figures, rel=0.05), printed


def call_server(curl_line, url):
    assert ADDRESS in curl_line
    arguments = shlex.split(curl_line.replace(ADDRESS, url))
    return subprocess.check_output([*arguments, "--silent", "--noproxy", "127.0.0.1"], text=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for (name, *arguments), _ in commands(page):
        typer.main.get_command(app).commands[name].make_context(name, arguments)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", read(path).lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_every_option_and_setting_in_the_text_exists():
    other_programs = ("python ", "pip ", "systemctl ")
    spans = "\n".join(span for page in PAGES for span in code_spans(read(page)) if not span.startswith(other_programs))
    parameters = [each for command in typer.main.get_command(app).commands.values() for each in command.params]
    options = {option for each in parameters for option in (*each.opts, *each.secondary_opts)}
    named_options = set(re.findall(r"--[a-z][a-z-]*", spans))
    assert "--prefix" in named_options
    assert named_options <= options | {"--help"}

    sections = {name: table for name, table in load_recipe("tiny").model_dump().items() if isinstance(table, dict)}
    settings = {f"{name}.{key}" for name, table in sections.items() for key in table}
    named_settings = set(re.findall(rf"(?<![\w/.])(?:{'|'.join(sections)})\.(?!py\b|md\b)[a-z_]+", spans))
    assert "reply.least_confidence" in named_settings
    assert named_settings <= settings


@pytest.mark.parametrize("name", ["architecture.md", "papers.md"])
def test_the_source_files_that_a_page_names_exist(name):
    paths = [span for span in code_spans(read(DOCS / name)) if re.fullmatch(r"[\w/]+(/|\.py)", span)]
    assert paths
    assert [path for path in paths if not (SOURCE / path).exists() and not (ROOT / path).exists()] == []


def test_each_equation_is_where_the_page_on_the_papers_says():
    rows = [line for line in read(DOCS / "papers.md").splitlines() if line.startswith("|") and ".py`" in line]
    assert rows
    for row in rows:
        spans = code_spans(row)
        source = "".join(read(SOURCE / span) for span in spans if span.endswith(".py"))
        for name in filter(str.isidentifier, spans):
            assert re.search(rf"(def|class) {name}\b", source), row


def test_the_layout_table_has_the_layers_of_the_import_contract():
    (contract,) = tomllib.loads(read(ROOT / "pyproject.toml"))["tool"]["importlinter"]["contracts"]
    layers = [layer.split(" | ") for layer in contract["layers"] if layer != "__main__"]
    section = read(DOCS / "architecture.md").split("## Layout")[1].split("\n## ")[0]
    first_cells = re.findall(r"(?m)^\| (`.*?) \|", section)
    assert [re.findall(r"`(\w+)", cell) for cell in first_cells] == layers


def test_the_tutorial_shows_what_its_commands_print(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    Path("docs").symlink_to(DOCS)
    tutorial = examples(DOCS / "tutorial.md")
    assert len(tutorial) == len(blocks(DOCS / "tutorial.md", "text")) > 0
    server = None
    with ExitStack() as stack:
        for block, shown in tutorial:
            printed = ""
            for line in lines_of(block):
                program, *arguments = shlex.split(line)
                if program == "curl":
                    printed += call_server(line, server.url)
                elif program != "rejoinder":
                    printed += subprocess.check_output([program, *arguments], text=True)
                elif arguments[0] == "serve":
                    server = stack.enter_context(serving(*arguments[1:]))
                    printed += f"Serving on {ADDRESS}"  # `serving` has checked this line, but for its port
                else:
                    done = command(*arguments)
                    assert done.status == 0, done.err
                    printed += done.out or done.err
            assert_shown(shown.replace(ADDRESS, ""), printed.replace(ADDRESS, ""))

    # The worked example follows the same model. Its table has each suggestion's score in bold.
    example = read(DOCS / "architecture.md")
    winners = re.findall(r"(?m)^\| ([^|]+) \|.*\*\*([\d.]+)\*\*", example)
    answer = rejoinder.Responder.load("my-instant").suggest(["My lamp arrived broken."])
    assert [each.text for each in answer] == [text for text, _ in winners]
    assert [each.score for each in answer] == pytest.approx([float(gain) for _, gain in winners], abs=0.005)
    confidence = re.search(r"`confidence`:[^=]*=\s(0\.\d+)", example)[1]
    assert answer.confidence == pytest.approx(float(confidence), abs=0.02)


def value_of(option, arguments):
    return arguments[arguments.index(option) + 1] if option in arguments else None


def check_inspect(arguments, done):
    assert re.search(r"Learned: +200 replies by assistant", done.out)
    if "--write" in arguments:
        written = read(Path(value_of("--write", arguments)))
        assert len(written.splitlines()) == 100
        assert "[email]" in written and "ann.lee" not in written
    if "--write-replies" in arguments:
        assert set() < set(read(Path(value_of("--write-replies", arguments))).splitlines()) <= AGENT_REPLIES


def check_train(arguments, done):
    folder = value_of("--out", arguments)
    assert f"Saved {folder}" in done.err
    config = load_model(Path(folder)).config
    assert not config.is_provisional
    assert (config.past is not None) == ("--from" in arguments)
    assert Path(folder, "forgotten.json").exists() == ("--forget" in arguments)
    if "--recipe" in arguments:
        assert config.recipe.name == value_of("--recipe", arguments)


def check_answers(arguments, done):
    if "--json" in arguments:
        answers = [[reply["text"] for reply in json.loads(line)["replies"]] for line in done.out.splitlines()]
    else:
        answers = [re.findall(r"(?m)^  \d\. (.+)", done.out)]
    input_file = value_of("--input", arguments)
    assert len(answers) == (len(read(Path(input_file)).splitlines()) if input_file else 1)
    for replies in answers:
        assert 1 <= len(set(replies)) == len(replies) <= int(value_of("-n", arguments) or 3)
        assert AGENT_REPLIES.intersection(replies)
        assert all(reply.startswith(value_of("--prefix", arguments) or "") for reply in replies)
        if "--approved" in arguments:
            assert set(replies) <= set(read(Path(value_of("--approved", arguments))).splitlines())


def check_evaluate(arguments, done):
    if "--write-contexts" in arguments:
        assert len(read(Path(value_of("--write-contexts", arguments))).splitlines()) == 16
    else:
        match = {row: float(figure) for row, figure in re.findall(r"(?m)^(\w+) +([\d.]+) ±", done.out)}
        assert match.keys() == {"system", "fixed", "parrot", "swapped", "lookup"}
        assert match["system"] > match["fixed"] > match["parrot"]


CHECKS = {
    "inspect": check_inspect,
    "train": check_train,
    "reply": check_answers,
    "chat": check_answers,
    "evaluate": check_evaluate,
}


def test_the_everyday_pages_can_be_followed(tmp_path, monkeypatch, command, make_base, model, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(bundled, "load_bundled", lambda _: load_model(model))
    for name, seed, count in (("log.csv", 0, 100), ("held-out.csv", 1, 8), ("next-week.csv", 2, 30)):
        rows = [(n, m["role"], m["content"]) for n, turns in enumerate(helpdesk_log(count, seed)) for m in turns]
        rows.insert(0, (0, "user", "My e-mail address is ann.lee@example.com."))
        with Path(name).open("w", newline="") as file:
            csv.writer(file).writerows([("conversation_id", "speaker", "text"), *rows])
    pages = ["data.md", "usage.md", "memory.md", "evaluation.md", "training.md"]
    ran = set()
    for page in (ROOT / "README.md", *(DOCS / name for name in pages)):
        for arguments, output in commands(page):
            name = arguments[0]
            if name in ("demo", "serve", "explore"):  # which have tests of their own
                continue
            if name == "train":
                arguments += toy_options()
                if {"--recipe", "--from", "--forget"}.isdisjoint(arguments):
                    arguments.append(f"--base={make_base()}")
            if name == "reply" and "--model" not in arguments:
                arguments.append("--always")  # the stand-in for the bundled model knows only the helpdesk
            done = command(*arguments, stdin="My lamp arrived broken.\n")
            assert done.status == 0, (arguments, done.err)
            CHECKS[name](arguments, done)
            if output:
                Path(output).write_text(done.out, encoding="utf-8")
            ran.add(name)
    assert ran == CHECKS.keys()

    train = rejoinder.train
    monkeypatch.setattr(
        rejoinder, "train", lambda *given, settings, **rest: train(*given, settings=TOY | settings, **rest)
    )
    for program in (*blocks(ROOT / "README.md", "python"), *blocks(DOCS / "python.md", "python")):
        exec(program, {})
    printed = capsys.readouterr().out
    assert AGENT_REPLIES.intersection(re.findall(r"(?m)^(.+) [\d.e-]+$", printed))
    assert "used in training are left out" in printed


def test_the_safety_page_shows_the_answer_to_a_crisis(model, command):
    ((block, shown),) = examples(DOCS / "safety.md")
    assert command(*shlex.split(block)[1:], "--model", model).out == shown


def test_the_serving_page_can_be_followed(model, capsys, monkeypatch):
    page = DOCS / "serving.md"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    suggest, transcript = (line for block in blocks(page, "sh") for line in lines_of(block) if line.startswith("curl"))
    ((_, shown_transcript),) = examples(page)
    (program,) = blocks(page, "python")
    assert ADDRESS in program
    with serving("--model", model) as server:
        answer = json.loads(call_server(suggest, server.url))
        assert json.loads(call_server(transcript, server.url)) == json.loads(shown_transcript)
        exec(program.replace(ADDRESS, server.url), {})
    replies = [reply["text"] for reply in answer["replies"]]
    assert len(set(replies)) == 3 and AGENT_REPLIES.intersection(replies)
    assert capsys.readouterr().out.splitlines() == replies
