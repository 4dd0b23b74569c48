"""`rejoinder demo`."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

import rejoinder
from rejoinder.cli.terminal import numbered, quoted
from rejoinder.dialogues.synthetic import UNSEEN, helpdesk_log

_CONVERSATIONS = 2000
_SETTINGS = {"training.batch_tokens": 512, "training.validation_tokens": 1000}


def demo(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the model in this folder.")] = None,
    minutes: Annotated[float, typer.Option(help="The training budget.")] = 0.75,
) -> None:
    """Train on a synthetic helpdesk log, offline, and answer new conversations. Takes about a minute."""
    print("Training the `tiny` recipe on a synthetic helpdesk log.", file=sys.stderr)
    with TemporaryDirectory() as scratch:
        log = Path(scratch, "synthetic-helpdesk.jsonl")
        lines = (json.dumps({"messages": messages}) + "\n" for messages in helpdesk_log(_CONVERSATIONS, seed=0))
        log.write_text("".join(lines), encoding="utf-8")
        folder = out or Path(scratch, "model")
        rejoinder.train(log, folder, recipe="tiny", minutes=minutes, settings=_SETTINGS, quiet=True)
        answers = rejoinder.Responder.load(folder).suggest_many(UNSEEN, always=True)
        for turns, answer in zip(UNSEEN, answers, strict=True):
            print(f"\n{quoted(turns)}\n{numbered(suggestion.text for suggestion in answer)}")
    print("\nNow with your own conversations: rejoinder train YOUR_LOG.csv --out my-model", file=sys.stderr)
