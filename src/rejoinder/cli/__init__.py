"""The `rejoinder` command. Each subcommand imports torch only when it runs, so that --help is quick."""

import io
import os
import sys

import typer

from rejoinder.cli import (
    bundling,
    chat,
    compare,
    demo,
    evaluate,
    explore,
    inspect,
    judge,
    reply,
    reproduce,
    serve,
    sheets,
    train,
)
from rejoinder.cli.terminal import printable
from rejoinder.errors import RejoinderError
from rejoinder.extras import needing_extra

app = typer.Typer(
    help="Learn from your dialogues, then suggest several replies that differ and fit.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_EVERYDAY = (demo.demo, inspect.inspect, train.train, reply.reply, chat.chat, serve.serve, evaluate.evaluate)
_RESEARCH = (
    explore.explore,
    reproduce.reproduce,
    reproduce.prepare,
    compare.compare,
    judge.train_judge,
    sheets.sheets,
    sheets.tally,
)
_BUNDLING = (bundling.train_bundled, bundling.train_starter, bundling.train_classifier)
for command in (*_EVERYDAY, *_RESEARCH, *_BUNDLING):
    app.command()(command)


def main() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for terminals that cannot show every script
    subcommand = sys.argv[1] if len(sys.argv) > 1 else None
    extra = "research" if subcommand in ("reproduce", "prepare") else ""
    try:
        if "TORCHELASTIC_RUN_ID" in os.environ and subcommand != "train":
            raise RejoinderError("Only `train` can run under torchrun.")
        with needing_extra("This command", extra):
            app(prog_name="rejoinder")
    except (RejoinderError, OSError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(1)
