"""The server under one client and under many."""

import asyncio
import subprocess
import sys
import time
from itertools import cycle
from pathlib import Path
from statistics import median

import httpx
import psutil

from rejoinder.corpus.readers import read_dialogues


def under_load(folder: Path, data: Path, clients: int, seconds: float) -> None:
    """The many ask about exactly the conversations that the one got through, so that both do the same work."""
    dialogues = read_dialogues([data])
    bodies = [
        {"messages": [{"role": t.speaker, "content": t.text} for t in d.turns], "always": True} for d in dialogues
    ]
    command = [sys.executable, "-m", "rejoinder", "serve", "--port=0", "--model", str(folder)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url, server = process.stderr.readline().split()[-1], psutil.Process(process.pid)
            print(
                "\n| Clients | Answers | A second | Median wait, s | Errors | Unlike alone | MB by quarter |\n"
                + "|---" * 7
                + "|"
            )
            alone: dict[int, list[str]] = {}
            one = asyncio.run(_load(url, bodies, 1, seconds, alone, server))
            many = asyncio.run(_load(url, bodies[: len(alone)], clients, seconds, alone, server))
        finally:
            process.terminate()
    print(f"\n{clients} clients get {many / one:.2f} times the answers of one.")


async def _load(
    url: str, bodies: list[dict], clients: int, seconds: float, alone: dict[int, list[str]], server: psutil.Process
) -> float:
    waits, errors, unlike, megabytes = list[float](), 0, 0, [0.0] * 4
    numbered, began = cycle(enumerate(bodies)), time.perf_counter()

    async def client(http: httpx.AsyncClient) -> None:
        nonlocal errors, unlike
        while (sent := time.perf_counter()) < began + seconds:
            number, body = next(numbered)
            response = await http.post("/v1/suggest", json=body)
            waits.append(time.perf_counter() - sent)
            texts = [reply["text"] for reply in response.json().get("replies", [])]
            errors, unlike = errors + response.is_error, unlike + (alone.setdefault(number, texts) != texts)
            quarter = min(int(4 * (time.perf_counter() - began) / seconds), 3)
            megabytes[quarter] = max(megabytes[quarter], server.memory_info().rss / 1e6)

    async with httpx.AsyncClient(base_url=url, timeout=300, trust_env=False) as http:
        await asyncio.gather(*(client(http) for _ in range(clients)))
    rate, memory = len(waits) / (time.perf_counter() - began), ", ".join(f"{each:.0f}" for each in megabytes)
    print(
        f"| {clients} | {len(waits)} | {rate:.2f} | {median(waits):.2f} | {errors} | {unlike} | {memory} |", flush=True
    )
    return rate
