"""Remembering what was worked out about a text."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

_Result = TypeVar("_Result")
_SHORT = 300  # characters


def cached_by_text(work: Callable[[str], _Result]) -> Callable[[str], _Result]:
    """Few long texts are kept, so that a server's memory stays flat whatever it is sent."""
    of_short, of_long = lru_cache(8192)(work), lru_cache(128)(work)
    return lambda text: of_short(text) if len(text) <= _SHORT else of_long(text)
