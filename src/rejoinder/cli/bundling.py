"""The commands that make what comes with Rejoinder."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from rejoinder.cli.options import Settings, parse_settings
from rejoinder.cli.terminal import resumable


def train_bundled(
    name: Annotated[str, typer.Argument(metavar="default|large", help="Which model to make.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to keep the run and the result.")],
    settings: Settings = None,
) -> None:
    """Make one of the models that come with Rejoinder. Takes up to an hour."""
    from rejoinder.bundling import chat_models
    from rejoinder.training.summary import progress_console

    with resumable():
        folder = chat_models.train_bundled(name, out, parse_settings(settings), progress_console(quiet=False))
    print(f"Wrote {folder}.", file=sys.stderr)


def train_starter(
    corpora: Annotated[list[Path], typer.Argument(metavar="CORPUS...", help="Each gets an equal share.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to keep the mix, the run and the result.")],
    settings: Settings = None,
) -> None:
    """Make the adapters that training.from_starter begins from. Takes two hours."""
    from rejoinder.bundling import starter

    with resumable():
        folder = starter.train_starter(corpora, out, parse_settings(settings))
    print(f"Wrote {folder}.", file=sys.stderr)


def train_classifier(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write its three files.")],
) -> None:
    """Make the safety classifier that comes with Rejoinder. Takes minutes."""
    from rejoinder.bundling import classifier

    classifier.train_classifier(out, classifier.read_examples(classifier.EXAMPLES))
    print(f"Wrote {out}.", file=sys.stderr)
