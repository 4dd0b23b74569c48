"""Tables, text and pictures, written for a terminal or as one self-contained HTML page."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field

import jinja2

from rejoinder.evaluation.metrics import Estimate


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    muted: frozenset[int] = frozenset()  # rows that are there for comparison
    numeric: bool = True

    def as_text(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        return "\n".join(
            "  ".join(
                c.rjust(w) if i and self.numeric else c.ljust(w)
                for i, (c, w) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in (self.header, *self.rows)
        )


@dataclass(frozen=True)
class Picture:
    svg: bytes
    description: str

    @property
    def address(self) -> str:
        return f"data:image/svg+xml;base64,{b64encode(self.svg).decode()}"


@dataclass(frozen=True)
class Section:
    title: str
    parts: list[str | Table | Picture] = field(default_factory=list)


def as_html(title: str, sections: Sequence[Section]) -> str:
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    return pages.get_template("document.html").render(title=title, sections=sections)


def figure(value: float) -> str:
    """With about as many digits as the papers give."""
    return f"{value:.{1 if abs(value) >= 10 else 2 if abs(value) >= 2 else 3}f}"


def with_margin(estimate: Estimate, signed: bool = False) -> str:
    value = figure(estimate.value)
    margin = f"{(estimate.high - estimate.low) / 2:.{len(value.partition('.')[2])}f}"
    return f"{'+' * (signed and estimate.value >= 0)}{value} ± {margin}"
