"""Tables, text and pictures, written for a terminal, as Markdown, or as one self-contained HTML page."""

import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field

import jinja2

from rejoinder.evaluation.bootstrap import Estimate

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~]")


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    muted: frozenset[int] = frozenset()  # the rows that are there for comparison
    numeric: bool = True  # False if the cells are running text
    caption: str = ""

    def as_text(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        justify = str.rjust if self.numeric else str.ljust
        lines = []
        for heading, *cells in (self.header, *self.rows):
            padded = [justify(cell, width) for cell, width in zip(cells, widths[1:], strict=True)]
            lines.append("  ".join([heading.ljust(widths[0]), *padded]).rstrip())
        return "\n".join(lines)

    def as_markdown(self) -> str:
        header = [_escaped(cell) for cell in self.header]
        rows = [[_escaped(cell) for cell in row] for row in self.rows]
        table = "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
        return f"> {_escaped(self.caption)}\n\n{table}" if self.caption else table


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
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    return templates.get_template("document.html").render(title=title, sections=sections)


def as_markdown(title: str, sections: Sequence[Section]) -> str:
    """The text and the tables. A section that has pictures and no table is left out."""
    blocks = [f"# {title}"]
    for section in sections:
        part_types = set(map(type, section.parts))
        if Picture in part_types and Table not in part_types:
            continue
        blocks.append(f"## {section.title}")
        for part in section.parts:
            if isinstance(part, str):
                blocks.append(part)
            elif isinstance(part, Table):
                blocks.append(part.as_markdown())
    return "\n\n".join(blocks) + "\n"


def _escaped(text: str) -> str:
    return "<br>".join(_MARKUP.sub(r"\\\g<0>", text.strip()).splitlines())


def column_label(column: str) -> str:
    return column.replace("_", "-")


def format_number(value: float) -> str:
    """The value with about as many digits as the papers give."""
    return f"{value:.{_usual_decimals(value)}f}"


def with_margin(estimate: Estimate, signed: bool = False, decimals: int | None = None, unit: str = "") -> str:
    """An estimate as text, such as `+12.3 ± 0.4`."""
    if decimals is None:
        decimals = _usual_decimals(estimate.value)
    sign = "+" if signed else ""
    return f"{estimate.value:{sign}.{decimals}f}{unit} ± {estimate.margin:.{decimals}f}"


def _usual_decimals(value: float) -> int:
    if abs(value) >= 10:
        return 1
    return 2 if abs(value) >= 2 else 3
