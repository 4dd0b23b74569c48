"""The server under one client and under many."""

import asyncio
import random
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

from rejoinder.dialogues.dialogue import Turn
from rejoinder.dialogues.speakers import choose_repliers
from rejoinder.evaluation.cases import make_cases
from rejoinder.readers import read_dialogues

_CASES = 2000
_HEADER = "| Clients | Answers | A second | Median, s | 90% | Longest | Errors | Memory alone | CPU ms each | MB |"


def under_load(folder: Path, data: Path, clients: int, seconds: float) -> None:
    """Each client asks again as soon as it is answered, about another conversation."""
    dialogues = read_dialogues([data])
    cases = make_cases(dialogues, choose_repliers(dialogues), _CASES)
    random.Random(0).shuffle(cases)
    bodies = cycle({"messages": messages_of(case.turns)} for case in cases)
    with running_server(str(folder)) as (url, server):
        print(_HEADER)
        print("|---" * (_HEADER.count("|") - 1) + "|")
        asyncio.run(_measure(url, bodies, 1, seconds / 3, server))
        asyncio.run(_measure(url, bodies, clients, seconds, server))


def messages_of(turns: Iterable[Turn]) -> list[dict[str, str]]:
    return [{"role": turn.speaker, "content": turn.text} for turn in turns]


@contextmanager
def running_server(model: str) -> Iterator[tuple[str, psutil.Process]]:
    """Start `rejoinder serve` on a free port of this machine. Yield its address and its process."""
    command = [sys.executable, "-m", "rejoinder", "serve", "--port=0", "--model", model]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            first_line = process.stderr.readline()
            if not first_line.startswith("Serving on"):
                raise SystemExit(first_line)
            yield first_line.split()[-1], psutil.Process(process.pid)
        finally:
            process.terminate()


async def _measure(
    url: str, bodies: Iterator[dict[str, Any]], clients: int, seconds: float, server: psutil.Process
) -> None:
    """Print one row of the table."""
    waits: list[float] = []
    errors = 0
    megabytes = 0.0

    async def client(http: httpx.AsyncClient, deadline: float) -> None:
        nonlocal errors, megabytes
        while True:
            sent = time.perf_counter()
            response = await http.post("/v1/suggest", json=next(bodies))
            waits.append(time.perf_counter() - sent)
            if response.is_error:
                errors += 1
            megabytes = max(megabytes, server.memory_info().rss / 1e6)
            if time.perf_counter() >= deadline:
                return

    async with httpx.AsyncClient(base_url=url, timeout=300, trust_env=False) as http:
        memory_alone_before = await _answers_by_memory_alone(http)
        cpu_before = _cpu_seconds(server)
        began = time.perf_counter()
        await asyncio.gather(*(client(http, began + seconds) for _ in range(clients)))
        elapsed = time.perf_counter() - began
        cpu = _cpu_seconds(server) - cpu_before
        memory_alone = await _answers_by_memory_alone(http) - memory_alone_before

    answers = len(waits)
    cells = [
        str(clients),
        str(answers),
        f"{answers / elapsed:.1f}",
        *(f"{wait:.2f}" for wait in np.quantile(waits, (0.5, 0.9, 1))),
        str(errors),
        f"{memory_alone / answers:.0%}",
        f"{1000 * cpu / answers:.0f}",
        f"{megabytes:.0f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


async def _answers_by_memory_alone(http: httpx.AsyncClient) -> float:
    metrics = await http.get("/metrics")
    return float(re.findall(r"(?m)^rejoinder_memory_alone_total (.*)", metrics.text)[0])
