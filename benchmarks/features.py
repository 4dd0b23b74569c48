"""Each feature's time through Python, HTTP and the command line, on small inputs and on large ones."""

import json
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import httpx

from benchmarks.serving import messages_of, running_server
from rejoinder import Responder
from rejoinder.dialogues.dialogue import USER, Dialogue, Turn, as_line
from rejoinder.dialogues.speakers import choose_repliers
from rejoinder.evaluation.cases import make_cases
from rejoinder.readers import read_dialogues
from rejoinder.readers.lists import as_entry

_CASES = 4000
_SMALL_LOG = 100  # conversations

Body = dict[str, Any]  # of a request to /v1/suggest


def answering_features(model: str, data: Path, rounds: int, large: int) -> None:
    """Every round asks about another conversation, so that no cache can answer it."""
    dialogues = read_dialogues([data])
    cases = make_cases(dialogues, choose_repliers(dialogues), _CASES)
    random.Random(model).shuffle(cases)  # models share the caches of this process
    responder = Responder.load(model)
    print(f"\n| {Path(model).name} | Python, ms | HTTP, ms | A new process, ms |\n|---|---|---|---|")
    with running_server(model) as (url, _), httpx.Client(base_url=url, timeout=300, trust_env=False) as http:

        def in_python(body: Body) -> None:
            responder.suggest(body["messages"], **{key: value for key, value in body.items() if key != "messages"})

        def by_http(body: Body) -> None:
            http.post("/v1/suggest", json=body).raise_for_status()

        for feature, make_body in _features(cycle(cases), large).items():
            first, *bodies = (make_body() | {"always": True} for _ in range(rounds + 1))
            cells = []
            for ask in (in_python, by_http):
                ask(first)  # some parts are made on first use
                cells.append(median(_seconds(partial(ask, body)) for body in bodies))
            cells.append(_seconds(partial(_by_command, model, first)))
            print(f"| {feature} | {' | '.join(f'{1000 * cell:,.0f}' for cell in cells)} |", flush=True)


def _features(cases: Iterator[Dialogue], large: int) -> dict[str, Callable[[], Body]]:
    def usual(**options: object) -> Body:
        return {"messages": messages_of(next(cases).turns), **options}

    def replies(count: int) -> list[str]:
        return [case.references[0] for case in islice(cases, count)]

    def turns(count: int) -> list[Turn]:
        return list(islice(chain.from_iterable(case.turns[-2:] for case in cases), count))

    def long_message() -> Body:
        return {"messages": messages_of([Turn(USER, " ".join(turn.text for turn in turns(large // 10)))])}

    def completion() -> Body:
        case = next(cases)
        return {"messages": messages_of(case.turns), "prefix": case.references[0][:8]}

    short_list = replies(large // 50)
    long_list = replies(large)
    return {
        "Three replies": usual,
        f"Three replies, after {large:,} turns": lambda: {"messages": messages_of([*turns(large), *next(cases).turns])},
        f"Three replies, to a message as long as {large // 10:,} turns": long_message,
        "Twenty replies": partial(usual, n=20),
        "A completion": completion,
        "Others than three replies": lambda: usual(others=replies(3)),
        "More like a reply": lambda: usual(like=replies(1)[0]),
        f"From a list of {len(short_list):,}": partial(usual, approved=short_list),
        f"From a list of {len(long_list):,}": partial(usual, approved=long_list),
    }


def _by_command(model: str, body: Body) -> None:
    with TemporaryDirectory() as scratch:
        conversation = Path(scratch) / "conversation.jsonl"
        conversation.write_text(json.dumps({"messages": body["messages"]}), encoding="utf-8")
        options = ["--input", conversation, "--model", model, "--always", "-n", body.get("n", 3)]
        options += [f"--{name}={body[name]}" for name in ("prefix", "like") if name in body]
        options += [f"--not={text}" for text in body.get("others", [])]
        if "approved" in body:
            approved = Path(scratch) / "approved.txt"
            approved.write_text("".join(map(as_entry, body["approved"])), encoding="utf-8")
            options += ["--approved", approved]
        _run("reply", *options)


def file_features(data: Path) -> None:
    """The commands that read a whole log, on its first conversations and on all of it."""
    dialogues = read_dialogues([data])
    logs = [dialogues[:_SMALL_LOG], dialogues]
    columns = [_file_commands(log) for log in logs]
    print(f"\n| Seconds | {' | '.join(f'{len(log):,} conversations' for log in logs)} |\n|---|---|---|")
    for command in columns[0]:
        print(f"| `{command}` | {' | '.join(f'{column[command]:.1f}' for column in columns)} |")


def _file_commands(dialogues: Sequence[Dialogue]) -> dict[str, float]:
    with TemporaryDirectory() as scratch:
        log = Path(scratch) / "log.jsonl"
        log.write_text("".join(map(as_line, dialogues)), encoding="utf-8")
        model = Path(scratch) / "model"
        commands = {
            "inspect": [log],
            "train --recipe instant": [log, "--out", model],
            "reply --input": [log, "--model", model],
            "evaluate": [log, "--model", model],
        }
        return {name: _seconds(partial(_run, *name.split(), *arguments)) for name, arguments in commands.items()}


def _run(*arguments: object) -> None:
    done = subprocess.run([sys.executable, "-m", "rejoinder", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
