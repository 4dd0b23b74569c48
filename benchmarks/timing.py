"""Timing contenders in turns, so that a busy moment hits them all alike."""

import os
import time
from collections.abc import Callable, Mapping
from statistics import median

import numpy as np

Run = Callable[[int], float | None]  # runs the round of that number, and returns the seconds if it times itself

_PILOT_ROUNDS = 3
_SETTLING_SECONDS = 0.05  # for another library's threads to stop spinning


def thread_counts() -> list[int]:
    return [count for count in (1, 2, 4, 8) if count <= (os.cpu_count() or 1)]


def _seconds(run: Run, number: int) -> float:
    time.sleep(_SETTLING_SECONDS)
    began = time.perf_counter()
    own_timing = run(number)
    return own_timing or time.perf_counter() - began


def fastest(variants: Mapping[str, Run]) -> tuple[str, Run]:
    """Return the variant that is fastest in a few pilot rounds, with its name."""
    pilot = {name: min(_seconds(run, number) for number in range(_PILOT_ROUNDS)) for name, run in variants.items()}
    best = min(pilot, key=lambda name: pilot[name])
    return best, variants[best]


def compare(title: str, contenders: Mapping[str, Run], rounds: int) -> None:
    """Print each one's time, and its ratio to the first one's in the same round: the median, and the middle 80%."""
    times = np.array([[_seconds(run, number) for run in contenders.values()] for number in range(rounds)])
    print(f"\n| {title} | ms | times ours | middle 80% |\n|---|---|---|---|")
    for name, own_times in zip(contenders, times.T, strict=True):
        low, middle, high = np.quantile(own_times / times[:, 0], [0.1, 0.5, 0.9])
        print(f"| {name} | {1000 * median(own_times):,.1f} | {middle:.2f} | {low:.2f} to {high:.2f} |", flush=True)
