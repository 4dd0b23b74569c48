"""`rejoinder reply`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rejoinder
from rejoinder.cli.options import (
    Always,
    Approved,
    Block,
    Columns,
    Count,
    Dates,
    Encoding,
    Json,
    Macros,
    Method,
    ModelFolder,
    Seed,
    Settings,
    parse_columns,
    responder_loader,
)
from rejoinder.cli.terminal import numbered, printable, quoted
from rejoinder.errors import RejoinderError

if TYPE_CHECKING:
    from rejoinder.dialogues.dialogue import Dialogue
    from rejoinder.readers.intake import Intake


def reply(
    turns: Annotated[
        list[str] | None, typer.Argument(metavar="[TURN]...", help="The conversation, ending with the turn to answer.")
    ] = None,
    model: ModelFolder = None,
    n: Count = 3,
    input_file: Annotated[
        Path | None, typer.Option("--input", metavar="FILE", help="Answer each conversation in a file.")
    ] = None,
    columns: Columns = None,
    dates: Dates = None,
    encoding: Encoding = None,
    as_json: Json = False,
    seed: Seed = 0,
    always: Always = False,
    prefix: Annotated[str, typer.Option(metavar="TEXT", help="Complete what has been typed.")] = "",
    others: Annotated[
        list[str] | None, typer.Option("--not", metavar="TEXT", help="Others, not this. Repeatable.")
    ] = None,
    like: Annotated[str, typer.Option(metavar="TEXT", help="More like this reply.")] = "",
    act: Annotated[
        str | None, typer.Option("--act", metavar="ACT", help="Only replies that do this, such as decline or ask.")
    ] = None,
    approved: Approved = None,
    macros: Macros = None,
    block: Block = None,
    method: Method = "default",
    settings: Settings = None,
) -> None:
    """Suggest replies to a conversation."""
    from rejoinder.readers.intake import Intake

    if bool(turns) == bool(input_file):
        raise RejoinderError("Give either the turns of a conversation or --input.")
    intake = Intake(parse_columns(columns), dates, encoding)
    dialogues = _read_input(input_file, intake) if input_file else []
    responder = responder_loader(model, settings, approved, macros, block)()
    answers = responder.suggest_many(
        [turns] if turns else dialogues,
        n,
        seed=seed,
        method=method,
        always=always,
        prefix=prefix,
        others=others or (),
        like=like,
        act=act,
    )
    for index, answer in enumerate(answers):
        if as_json:
            print(_json_line(answer), flush=True)
            continue
        if index > 0:
            print()
        if dialogues:
            print(quoted([dialogues[index].turns[-1].text]))
        print(numbered((suggestion.text for suggestion in answer), answer.reason), flush=True)


def _read_input(path: Path, intake: "Intake") -> "list[Dialogue]":
    from rejoinder.readers import read_dialogues

    dialogues = read_dialogues([path], intake)
    for note in sorted(intake.notes):
        print(printable(note), file=sys.stderr)
    if not dialogues:
        raise RejoinderError(f"{path}: there are no messages.")
    return dialogues


def _json_line(answer: "rejoinder.Answer") -> str:
    """Empty fields are left out, except for `replies`."""
    fields = {key: value for key, value in answer.as_dict().items() if value not in (None, [])}
    return json.dumps({"replies": []} | fields)
