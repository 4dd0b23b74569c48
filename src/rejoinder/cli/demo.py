import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

import rejoinder
from rejoinder.cli.terminal import numbered, quoted
from rejoinder.dialogues.synthetic import UNSEEN, helpdesk_log

_SETTINGS = {"training.batch_tokens": 512, "training.validation_tokens": 1000}


def demo(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the model in this folder.")] = None,
    minutes: Annotated[float, typer.Option(help="The training budget.")] = 0.75,
) -> None:
    """Train on a synthetic helpdesk log, offline, and answer new conversations. Takes about a minute."""
    print("Training the `tiny` recipe on a synthetic helpdesk log.", file=sys.stderr)
    with TemporaryDirectory() as scratch:
        log, folder = Path(scratch, "synthetic-helpdesk.jsonl"), out or Path(scratch, "model")
        log.write_text(
            "".join(json.dumps({"messages": m}) + "\n" for m in helpdesk_log(2000, seed=0)), encoding="utf-8"
        )
        rejoinder.train(log, folder, recipe="tiny", minutes=minutes, settings=_SETTINGS, quiet=True)
        for turns, answer in zip(
            UNSEEN, rejoinder.Responder.load(folder).suggest_many(UNSEEN, always=True), strict=True
        ):
            print(f"\n{quoted(turns)}\n{numbered(suggestion.text for suggestion in answer)}")
    print("\nNow with your own conversations: rejoinder train YOUR_LOG.csv --out my-model", file=sys.stderr)
