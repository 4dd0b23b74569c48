"""`rejoinder explore`, and how its result is laid out in a terminal."""

import json
import shutil
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rejoinder.cli.options import Json, ModelFolder, Seed
from rejoinder.cli.terminal import printable, quoted
from rejoinder.errors import RejoinderError

if TYPE_CHECKING:
    from rich.table import Table

    from rejoinder import Latents

_Result = dict[str, Any]  # what `exploration.survey` returns, or a part of it

# Widths, in characters.
_MIN_CELL_WIDTH = 18
_LABELS_WIDTH = 12
_GAP = 3

_POSTERIOR_CODES_SHOWN = 3


def explore(
    turns: Annotated[
        list[str], typer.Argument(metavar="TURN...", help="The conversation, ending with the turn to answer.")
    ],
    model: ModelFolder = None,
    codes: Annotated[int, typer.Option(min=1, help="How many of the likeliest codes to show.")] = 8,
    draws: Annotated[int, typer.Option(min=1, help="How many draws of z to show.")] = 3,
    reply: Annotated[str | None, typer.Option(metavar="TEXT", help="Also show this reply's posterior.")] = None,
    to: Annotated[str | None, typer.Option(metavar="TEXT", help="Also show the path from --reply to this one.")] = None,
    steps: Annotated[int, typer.Option(min=2, help="The points on that path, with both ends.")] = 5,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Show what a model's latents do: a reply for each code and each draw of z."""
    if to is not None and reply is None:
        raise RejoinderError("--to goes with --reply, which gives the start of the path.")
    from rejoinder.exploration.explorer import Latents
    from rejoinder.exploration.survey import survey

    latents = Latents.load(model)
    result = survey(latents, turns, codes=codes, draws=draws, seed=seed, reply=reply, to=to, steps=steps)
    if as_json:
        print(json.dumps(result, default=lambda array: array.tolist()))
    else:
        _show(result, latents, turns, reply or "", to or "")


def _show(result: _Result, latents: "Latents", turns: list[str], reply: str, to: str) -> None:
    from rich.console import Console

    width = max(shutil.get_terminal_size().columns, _LABELS_WIDTH + _GAP + _MIN_CELL_WIDTH)
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    console.print(f"{quoted(turns)}\n\n{_caption(result)}")
    for table in _grid_tables(result["grid"], latents, width):
        console.print(table)
    if "posterior" in result:
        console.print(f"\nThe posterior of\n{quoted([reply])}\n{_posterior_text(result['posterior'], latents)}")
    if "path" in result:
        console.print(f"\nThe path from there to\n{quoted([to])}")
        console.print(_path_table(result["path"], latents))


def _caption(result: _Result) -> str:
    count = result["code_count"]
    if not count:
        return "A reply for each draw of z from the prior. The model has no codes."
    shown = len(result["grid"])
    codes = "each code" if shown == count else f"the likeliest {shown} of {count} codes"
    if not result["z_size"]:
        return f"A reply for {codes}. The model has no z."
    return f"A reply for {codes} and each draw of z from the prior."


def _grid_tables(grid: list[_Result], latents: "Latents", width: int) -> list["Table"]:
    """Draws that do not fit side by side go on in a further table."""
    draws = len(grid[0]["replies"])
    draws_per_table = (width - _LABELS_WIDTH) // (_MIN_CELL_WIDTH + _GAP)
    tables = []
    for first in range(0, draws, draws_per_table):
        columns = range(first, min(first + draws_per_table, draws))
        headings = [f"z {column + 1}" for column in columns] if latents.z_size else ["reply"]
        table = _table(["code", "prior"] if latents.code_count else [], headings)
        for row in grid:
            labels = [_code_name(row["code"], latents), f"{row['probability']:.1%}"] if latents.code_count else []
            table.add_row(*labels, *(_cell(row["replies"][column]) for column in columns))
        table.show_lines = len(columns) > 1
        tables.append(table)
    return tables


def _posterior_text(posterior: _Result, latents: "Latents") -> str:
    lines = []
    probs = posterior["codes"]
    if probs is not None:
        top_codes = (-probs).argsort(kind="stable")[:_POSTERIOR_CODES_SHOWN]
        named = (f"{_code_name(code, latents)} ({probs[code]:.1%})" for code in top_codes)
        lines.append(f"Likeliest codes: {', '.join(named)}")
    if posterior["kl"] is not None:
        lines.append(f"KL of its z from the prior: {posterior['kl']:.2f} nats")
    elif latents.z_size:
        lines.append("Its z has no density, and so no KL.")
    lines.append(f"Decoded from it: {_cell(posterior['decoded'])}")
    return "\n".join(lines)


def _path_table(path: list[_Result], latents: "Latents") -> "Table":
    table = _table(["way", "code"] if latents.code_count else ["way"], ["reply"])
    for step in path:
        labels = [f"{step['share']:.0%}"]
        if latents.code_count:
            labels.append(_code_name(step["code"], latents))
        table.add_row(*labels, _cell(step["text"]))
    return table


def _table(labels: list[str], headings: list[str]) -> "Table":
    from rich import box
    from rich.table import Table

    table = Table(box=box.HORIZONTALS, pad_edge=False, expand=True)
    for label in labels:
        table.add_column(label, justify="right", no_wrap=True)
    for heading in headings:
        table.add_column(heading, ratio=1, overflow="fold")
    return table


def _code_name(code: int, latents: "Latents") -> str:
    return latents.acts[code] if latents.acts else str(code)


def _cell(text: str) -> str:
    return printable(" ".join(text.split()))
