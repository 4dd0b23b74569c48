import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from rejoinder.cli.options import Data, First, Json, ReplyAs, Second, Seed, Train
from rejoinder.cli.terminal import printable
from rejoinder.errors import RejoinderError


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
    from rejoinder.evaluation.sheets import KEY, write_sheets
    from rejoinder.evaluation.trial import EvalSet, EvaluatedSystem

    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise RejoinderError(f"{out} already holds something. Choose another --out.")
    contestants = {
        f"first ({first.name})": EvaluatedSystem.at(first),
        f"second ({second.name})": EvaluatedSystem.at(second),
    }
    trial = EvalSet.set_up(data, list(contestants.values()), train or (), reply_as or (), "default", limit)
    answers = {name: trial.answers(each, 1, seed, "default", quiet=False) for name, each in contestants.items()}
    write_sheets(trial.cases, answers, raters, seed, out)
    print(f"Wrote {raters} sheets of {len(trial.cases)} rows. Keep {KEY} from the raters.", file=sys.stderr)


def tally(
    filled: Annotated[list[Path], typer.Argument(metavar="SHEET...", help="The sheets, filled in.")],
    key: Annotated[Path, typer.Option(metavar="FILE", help="The key.json that was written with them.")],
    as_json: Json = False,
) -> None:
    """Read filled sheets back: wins, losses and the raters' agreement for each question."""
    from rejoinder.evaluation.document import Table
    from rejoinder.evaluation.sheets import tally_sheets

    found = tally_sheets(key, filled)
    if as_json:
        print(json.dumps(asdict(found)))
        return
    rows = [
        [question, *(f"{share:.1f}%" for share in (v.win, v.loss, v.tie)), "-" if v.kappa is None else f"{v.kappa:.3f}"]
        for question, v in found.questions.items()
    ]
    print(printable(f"{' against '.join(found.systems)}: {found.contexts} contexts, {found.raters} raters."))
    print(Table(["", "win", "loss", "tie", "kappa"], rows).as_text())
