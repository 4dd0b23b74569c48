"""What commands show on a terminal."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import typer

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, so that text cannot move the cursor or recolour the screen."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def numbered(replies: Iterable[str], reason: str | None = None) -> str:
    """List the replies, or give the reason why there are none."""
    lines = [f"  {number}. {printable(text)}".replace("\n", "\n     ") for number, text in enumerate(replies, start=1)]
    if lines:
        return "\n".join(lines)
    return f"  (no suggestion: {reason})" if reason else "  (no suggestion)"


def quoted(turns: Iterable[str]) -> str:
    """Put each turn on one line, after a ">"."""
    return "\n".join(f"> {printable(' '.join(text.split()))}" for text in turns)


@contextmanager
def resumable() -> Iterator[None]:
    """On Ctrl-C, say that the work can be resumed, and exit as an interrupted program does."""
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. The same command resumes.", file=sys.stderr)
        raise typer.Exit(130) from None
