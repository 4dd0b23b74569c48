import json
import shutil
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

import rejoinder
from rejoinder.cli.options import Json, ModelFolder, Seed
from rejoinder.cli.terminal import printable, quoted
from rejoinder.errors import RejoinderError

if TYPE_CHECKING:
    from rich.table import Table

    from rejoinder import LatentDistribution, Latents

_Result = dict[str, Any]  # what --json prints

_NARROWEST_CELL, _LABELS_WIDTH, _GAP = 18, 12, 3  # characters
_POSTERIOR_CODES = 3  # that are named in the text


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
    latents = rejoinder.Latents.load(model)
    grid, prior = latents.grid(turns, codes, draws, seed), latents.prior(turns)
    result: _Result = {
        "code_count": latents.code_count,
        "z_size": latents.z_size,
        "z": prior.sample(draws, seed).tolist() if latents.z_size else None,
        "grid": [_with_act(asdict(row), latents) for row in grid],
    }
    if reply is not None:
        result["posterior"] = _posterior(latents, turns, reply, prior)
        if to is not None:
            result["path"] = [_with_act(asdict(step), latents) for step in latents.interpolate(turns, reply, to, steps)]
    if as_json:
        print(json.dumps(result, default=lambda array: array.tolist()))
    else:
        _show(result, latents, turns, reply or "", to or "")


def _with_act(entry: _Result, latents: "Latents") -> _Result:
    return entry | {"act": latents.acts[entry["code"]] if latents.acts else None}


def _posterior(latents: "Latents", turns: list[str], reply: str, prior: "LatentDistribution") -> _Result:
    posterior = latents.posterior(turns, reply)
    code = posterior.code if latents.code_count else None
    z = posterior.centre if latents.z_size else None
    return {
        "codes": posterior.codes if latents.code_count else None,
        "z": z,
        "kl": posterior.kl(prior) if latents.has_density else None,
        "decoded": latents.decode(turns, code, z),
    }


def _show(result: _Result, latents: "Latents", turns: list[str], reply: str, to: str) -> None:
    from rich.console import Console

    width = max(shutil.get_terminal_size().columns, _LABELS_WIDTH + _GAP + _NARROWEST_CELL)
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    console.print(f"{quoted(turns)}\n\n{_caption(result)}")
    for table in _grid_tables(result["grid"], latents, width):
        console.print(table)
    if posterior := result.get("posterior"):
        console.print(f"\nThe posterior of\n{quoted([reply])}\n{_posterior_text(posterior, latents)}")
    if path := result.get("path"):
        console.print(f"\nThe path from there to\n{quoted([to])}")
        table = _table(["way", *(["code"] if latents.code_count else [])], ["reply"])
        for step in path:
            label = [_code_name(step["code"], latents)] if latents.code_count else []
            table.add_row(f"{step['share']:.0%}", *label, _cell(step["text"]))
        console.print(table)


def _caption(result: _Result) -> str:
    if not result["code_count"]:
        return "A reply for each draw of z from the prior. The model has no codes."
    shown, count = len(result["grid"]), result["code_count"]
    codes = "each code" if shown == count else f"the likeliest {shown} of {count} codes"
    if not result["z_size"]:
        return f"A reply for {codes}. The model has no z."
    return f"A reply for {codes} and each draw of z from the prior."


def _grid_tables(grid: list[_Result], latents: "Latents", width: int) -> list["Table"]:
    """Draws that do not fit side by side go on in a further table."""
    draws, abreast = len(grid[0]["replies"]), (width - _LABELS_WIDTH) // (_NARROWEST_CELL + _GAP)
    tables = []
    for first in range(0, draws, abreast):
        columns = range(first, min(first + abreast, draws))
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
    if (codes := posterior["codes"]) is not None:
        likeliest = (-codes).argsort(kind="stable")[:_POSTERIOR_CODES]
        named = (f"{_code_name(code, latents)} ({codes[code]:.1%})" for code in likeliest)
        lines.append(f"Likeliest codes: {', '.join(named)}")
    if posterior["kl"] is not None:
        lines.append(f"KL of its z from the prior: {posterior['kl']:.2f} nats")
    elif latents.z_size:
        lines.append("Its z has no density, and so no KL.")
    return "\n".join([*lines, f"Decoded from it: {_cell(posterior['decoded'])}"])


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
