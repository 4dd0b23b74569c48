"""The `sheets` and `tally` commands."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from rejoinder.cli.options import Data, First, Json, ReplyAs, Second, Seed, Train
from rejoinder.cli.terminal import printable


def sheets(
    data: Data,
    first: First,
    second: Second,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the sheets and their key.")],
    raters: Annotated[int, typer.Option(min=1, max=100)] = 3,
    limit: Annotated[int, typer.Option(min=1, help="The most contexts on a sheet.")] = 50,
    train: Train = None,
    reply_as: ReplyAs = None,
    seed: Seed = 0,
) -> None:
    """Write blind, shuffled sheets on which people compare two systems."""
    from rejoinder.evaluation.sheets import KEY_FILE, make_sheets

    rows = make_sheets(
        data, first, second, out, raters=raters, limit=limit, train=train or (), reply_as=reply_as or (), seed=seed
    )
    print(f"Wrote {raters} sheets of {rows} rows. Keep {KEY_FILE} from the raters.", file=sys.stderr)


def tally(
    filled: Annotated[list[Path], typer.Argument(metavar="SHEET...", help="The sheets, filled in.")],
    key: Annotated[Path, typer.Option(metavar="FILE", help="The key.json that was written with them.")],
    as_json: Json = False,
) -> None:
    """Read filled sheets back: wins, losses and the raters' agreement for each question."""
    from rejoinder.evaluation.document import Table
    from rejoinder.evaluation.sheets import tally_sheets

    result = tally_sheets(key, filled)
    if as_json:
        print(json.dumps(asdict(result)))
        return
    rows = []
    for question, preference in result.questions.items():
        kappa = "-" if preference.kappa is None else f"{preference.kappa:.3f}"
        rows.append([question, f"{preference.win:.1f}%", f"{preference.loss:.1f}%", f"{preference.tie:.1f}%", kappa])
    print(printable(f"{' against '.join(result.systems)}: {result.contexts} contexts, {result.raters} raters."))
    print(Table(["", "win", "loss", "tie", "kappa"], rows).as_text())
