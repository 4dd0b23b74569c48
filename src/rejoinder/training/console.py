"""Where a run reports its progress."""

from rich.console import Console


def progress_console(quiet: bool) -> Console:
    return Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
