"""The time and the peak memory of a new process. The peak is read from /proc, so this needs Linux."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median

# The `rejoinder` command, which prints its peak memory in kB as it exits.
_PROGRAM = """
import atexit
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
from rejoinder.cli import main
main()
"""


def start_up(model: Path, rounds: int) -> None:
    for arguments in (["--help"], ["reply", "Hello, can you help me?", "--always", "--model", str(model)]):
        timings = []
        for _ in range(rounds):
            began = time.perf_counter()
            done = subprocess.run(
                [sys.executable, "-c", _PROGRAM, *arguments], capture_output=True, text=True, check=True
            )
            timings.append(time.perf_counter() - began)
        spread = f"{min(timings):.2f} to {max(timings):.2f}"
        megabytes = int(done.stdout.split()[-1]) / 1000
        print(f"`{arguments[0]}` in a new process: {median(timings):.2f} s ({spread}), at most {megabytes:.0f} MB.")
