"""The time to answer one conversation, beside general engines and beside the limit that memory sets."""

import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.peers import PEERS, PeerUnavailable, export
from benchmarks.timing import Run, compare, fastest
from benchmarks.workload import CANDIDATES, Workload
from rejoinder import Responder
from rejoinder.model.constants import NO_CODE
from rejoinder.readers import read_dialogues
from rejoinder.suggest.types import texts_of

_STEPS = 15
_FIRST_TOKEN = 300  # each row appends another token from here on, so that no two rows share a branch
_BANDWIDTH_BYTES = 2**29
_BANDWIDTH_ROUNDS = 5


def against_peers(folder: Path, data: Path, rounds: int, context_tokens: int) -> None:
    """Each peer runs at its best precision and thread count. Rejoinder runs as it does by default."""
    work = Workload(folder, data, context_tokens)
    contenders: dict[str, Run] = {
        f"Rejoinder, threads: {work.responder.workers}": work.answer,
        "Rejoinder, only writing and scoring": work.write,
    }
    with TemporaryDirectory() as scratch:
        export(work, Path(scratch))
        for peer, variants_of in PEERS.items():
            try:
                name, run = fastest(variants_of(work, Path(scratch)))
            except PeerUnavailable as reason:
                print(f"{peer} is left out: {reason}.")
                continue
            contenders[name] = run
        compare(folder.name, contenders, rounds)
    _against_memory(work)


def batch_dependence(folder: Path, data: Path, count: int) -> None:
    responder = Responder.load(folder)
    dialogues = read_dialogues([data])[:count]
    together = texts_of(responder.suggest_many(dialogues, always=True))
    alone = texts_of(responder.suggest(dialogue, always=True) for dialogue in dialogues)
    changed = sum(first != second for first, second in zip(together, alone, strict=True))
    print(f"{changed} of {len(dialogues)} conversations get other replies in a batch than alone.")


def _against_memory(work: Workload) -> None:
    """A step must at least read every weight once, at a byte each."""
    bandwidth = _bytes_per_second(work.responder.workers)
    limit = sum(weight.numel() for weight in work.network.parameters()) / bandwidth
    print(f"\nMemory gives {bandwidth / 1e9:.1f} GB/s, so reading the weights takes {1000 * limit:.2f} ms.")
    for rows in (1, CANDIDATES):
        step = _seconds_per_step(work, rows)
        print(f"A step of {rows} takes {1000 * step:.2f} ms: {limit / step:.0%} of the limit.")


def _bytes_per_second(threads: int) -> float:
    torch.set_num_threads(threads)
    block = torch.ones(_BANDWIDTH_BYTES // 4)
    timings = []
    for _ in range(_BANDWIDTH_ROUNDS):
        began = time.perf_counter()
        block.sum()
        timings.append(time.perf_counter() - began)
    return _BANDWIDTH_BYTES / min(timings)


def _seconds_per_step(work: Workload, rows: int) -> float:
    state = work.engine.read([work.context(0)])
    state.begin(np.zeros(rows, np.int64), np.full(rows, NO_CODE), np.zeros((rows, 0)))
    timings = []
    for _ in range(_STEPS):
        began = time.perf_counter()
        state.advance(np.arange(rows), _FIRST_TOKEN + np.arange(rows))
        state.next_tokens()
        timings.append(time.perf_counter() - began)
    return median(timings)
