import sys
from pathlib import Path
from typing import Annotated

import typer

from rejoinder.cli.options import Settings, parse_settings
from rejoinder.cli.terminal import resumable


def train_starter(
    corpora: Annotated[list[Path], typer.Argument(metavar="CORPUS...", help="Each gets an equal share.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to keep the mix, the run and the result.")],
    settings: Settings = None,
) -> None:
    """Make the model that comes with Rejoinder. Takes two hours."""
    from rejoinder.training import starter

    with resumable():
        print(f"Wrote {starter.train_starter(corpora, out, parse_settings(settings))}.", file=sys.stderr)
