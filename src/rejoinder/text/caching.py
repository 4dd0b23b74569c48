"""A cache for functions of one text."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

_MAX_SHORT_CHARACTERS = 300

_Result = TypeVar("_Result")


def cached_by_text(function: Callable[[str], _Result]) -> Callable[[str], _Result]:
    """Cache many short texts but few long ones, so that a server's memory stays flat whatever it is sent."""
    short_cache = lru_cache(8192)(function)
    long_cache = lru_cache(128)(function)
    return lambda text: short_cache(text) if len(text) <= _MAX_SHORT_CHARACTERS else long_cache(text)
