"""Paths and names as callers give them: one, or several."""

import os
from collections.abc import Sequence
from pathlib import Path

PathLike = str | os.PathLike[str]


def as_paths(given: PathLike | Sequence[PathLike] | None) -> list[Path]:
    if isinstance(given, str | os.PathLike):
        return [Path(given)]
    return [Path(path) for path in given or ()]


def as_names(given: PathLike | Sequence[PathLike]) -> list[str]:
    if isinstance(given, str | os.PathLike):
        return [str(given)]
    return [str(name) for name in given]
