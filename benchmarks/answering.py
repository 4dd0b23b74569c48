"""The time to answer one conversation, beside general engines, and what the fast engine costs in other ways."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks import peers
from benchmarks.timing import compare, fastest
from benchmarks.workload import CANDIDATES, Workload
from rejoinder import Responder
from rejoinder.readers import read_dialogues
from rejoinder.suggest.types import texts_of

_STEPS = 15
_BANDWIDTH_BYTES = 2**29
_PEAK = "import atexit; atexit.register(lambda: print(*(s for s in open('/proc/self/status') if 'VmHWM' in s)))"


def against_peers(folder: Path, data: Path, rounds: int) -> None:
    """Each peer runs at its best precision and thread count. Rejoinder runs as it does by default."""
    work = Workload(folder, data)
    contenders = {f"Rejoinder, threads: {work.responder.workers}": work.answer}
    with TemporaryDirectory() as scratch:
        peers.export(work, Path(scratch))
        for peer in (peers.transformers_generate, peers.ctranslate2_int8, peers.llama_cpp):
            if variants := peer(work, Path(scratch)):
                contenders.update([fastest(variants)])
        compare(folder.name, contenders, rounds)
    _against_memory(work)


def _against_memory(work: Workload) -> None:
    """A step must at least read every weight once, at a byte each."""
    torch.set_num_threads(work.responder.workers)
    block, timings = torch.ones(_BANDWIDTH_BYTES // 4), []
    for _ in range(5):
        began = time.perf_counter()
        block.sum()
        timings.append(time.perf_counter() - began)
    weights = sum(weight.numel() for weight in work.model.system.get_submodule("backbone.network").parameters())
    bandwidth = _BANDWIDTH_BYTES / min(timings)
    print(
        f"\nMemory gives {bandwidth / 1e9:.1f} GB/s, so reading the weights takes {1000 * weights / bandwidth:.2f} ms."
    )
    for rows in (1, CANDIDATES):
        reading, steps = work.engine.read([work.context(0)]), []
        reading.begin(np.zeros(rows, np.int64), np.full(rows, -1), np.zeros((rows, 0)))
        for _ in range(_STEPS):
            began = time.perf_counter()
            reading.advance(np.arange(rows), 300 + np.arange(rows))
            reading.next_tokens()
            steps.append(time.perf_counter() - began)
        step = median(steps)
        print(f"A step of {rows} takes {1000 * step:.2f} ms: {weights / bandwidth / step:.0%} of the limit.")


def start_up(folder: Path, rounds: int = 5) -> None:
    """Peak memory is read from /proc, so this needs Linux."""
    for arguments in (["--help"], ["reply", "Hello, can you help me?", "--always", "--model", str(folder)]):
        command, timings = [sys.executable, "-c", f"{_PEAK}; from rejoinder.cli import main; main()", *arguments], []
        for _ in range(rounds):
            began = time.perf_counter()
            output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            timings.append(time.perf_counter() - began)
        spread, peak = f"{min(timings):.2f} to {max(timings):.2f}", int(output.split()[-2]) / 1000
        print(f"`{arguments[0]}` in a new process: {median(timings):.2f} s ({spread}), at most {peak:.0f} MB.")


def neighbours(folder: Path, data: Path, count: int) -> None:
    responder, dialogues = Responder.load(folder), read_dialogues([data])[:count]
    together = texts_of(responder.suggest_many(dialogues, always=True))
    alone = texts_of(responder.suggest(dialogue, always=True) for dialogue in dialogues)
    flips = sum(ours != theirs for ours, theirs in zip(together, alone, strict=True))
    print(f"{flips} of {len(dialogues)} conversations get other replies in a batch than alone.")
