"""Paths and names as callers give them: one, or several."""

import os
from collections.abc import Sequence
from pathlib import Path

PathLike = str | os.PathLike[str]


def as_paths(given: PathLike | Sequence[PathLike] | None) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(path) for path in given or ()]


def as_names(given: PathLike | Sequence[PathLike]) -> list[str]:
    return [str(given)] if isinstance(given, str | os.PathLike) else [str(name) for name in given]
