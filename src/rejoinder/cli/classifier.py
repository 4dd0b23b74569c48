import sys
from pathlib import Path
from typing import Annotated

import typer


def train_classifier(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write its three files.")],
) -> None:
    """Make the safety classifier that comes with Rejoinder. Takes minutes."""
    from rejoinder.training import classifier

    classifier.train_classifier(out, classifier.read_examples(classifier.EXAMPLES))
    print(f"Wrote {out}.", file=sys.stderr)
