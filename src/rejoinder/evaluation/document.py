"""Tables, text and pictures, written for a terminal, as Markdown, or as one self-contained HTML page."""

import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field

import jinja2

from rejoinder.evaluation.metrics import Estimate

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~]")


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    muted: frozenset[int] = frozenset()  # rows that are there for comparison
    numeric: bool = True  # otherwise its cells are running text
    caption: str = ""

    def as_text(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        return "\n".join(
            "  ".join(
                c.rjust(w) if i and self.numeric else c.ljust(w)
                for i, (c, w) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in (self.header, *self.rows)
        )

    def as_markdown(self) -> str:
        header, *rows = ([_escaped(cell) for cell in row] for row in (self.header, *self.rows))
        table = "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
        return f"> {_escaped(self.caption)}\n\n{table}" if self.caption else table


def _escaped(text: str) -> str:
    return "<br>".join(_MARKUP.sub(r"\\\g<0>", text.strip()).splitlines())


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


def as_markdown(title: str, sections: Sequence[Section]) -> str:
    """The text and the tables, without sections that are about pictures alone."""
    blocks = [f"# {title}"]
    for section in sections:
        kinds = set(map(type, section.parts))
        if Table in kinds or Picture not in kinds:
            blocks.append(f"## {section.title}")
            for part in section.parts:
                if not isinstance(part, Picture):
                    blocks.append(part if isinstance(part, str) else part.as_markdown())
    return "\n\n".join(blocks) + "\n"


def figure(value: float) -> str:
    """With about as many digits as the papers give."""
    return f"{value:.{1 if abs(value) >= 10 else 2 if abs(value) >= 2 else 3}f}"


def with_margin(estimate: Estimate, signed: bool = False, decimals: int | None = None) -> str:
    if decimals is None:
        decimals = len(figure(estimate.value).partition(".")[2])
    return f"{estimate.value:{'+' if signed else ''}.{decimals}f} ± {(estimate.high - estimate.low) / 2:.{decimals}f}"
