"""The server under one client and under many."""

import asyncio
import random
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import httpx
import numpy as np
import psutil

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
    bodies = cycle({"messages": [{"role": t.speaker, "content": t.text} for t in case.turns]} for case in cases)
    command = [sys.executable, "-m", "rejoinder", "serve", "--port=0", "--model", str(folder)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            if not (said := process.stderr.readline()).startswith("Serving on"):
                raise SystemExit(said)
            print(_HEADER, "|---" * (_HEADER.count("|") - 1) + "|", sep="\n")
            for count, share in ((1, 1 / 3), (clients, 1)):
                asyncio.run(_load(said.split()[-1], bodies, count, share * seconds, psutil.Process(process.pid)))
        finally:
            process.terminate()


async def _load(url: str, bodies: Iterator[dict], clients: int, seconds: float, server: psutil.Process) -> None:
    waits = list[float]()
    errors = 0
    megabytes = 0.0

    async def client(http: httpx.AsyncClient) -> None:
        nonlocal errors, megabytes
        while (sent := time.perf_counter()) < began + seconds:
            response = await http.post("/v1/suggest", json=next(bodies))
            waits.append(time.perf_counter() - sent)
            errors += response.is_error
            megabytes = max(megabytes, server.memory_info().rss / 1e6)

    async with httpx.AsyncClient(base_url=url, timeout=300, trust_env=False) as http:
        before, began = await _by_memory_alone(http), time.perf_counter()
        spent = sum(server.cpu_times()[:2])
        await asyncio.gather(*(client(http) for _ in range(clients)))
        rate = len(waits) / (time.perf_counter() - began)
        cpu = 1000 * (sum(server.cpu_times()[:2]) - spent) / len(waits)
        alone = (await _by_memory_alone(http) - before) / len(waits)
    quantiles = " | ".join(f"{wait:.2f}" for wait in np.quantile(waits, (0.5, 0.9, 1)))
    print(f"| {clients} | {len(waits)} | {rate:.1f} | {quantiles} | {errors} |", end=" ")
    print(f"{alone:.0%} | {cpu:.0f} | {megabytes:.0f} |", flush=True)


async def _by_memory_alone(http: httpx.AsyncClient) -> float:
    return float(re.findall(r"(?m)^rejoinder_memory_alone_total (.*)", (await http.get("/metrics")).text)[0])
