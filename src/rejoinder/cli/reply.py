import json
import sys
from pathlib import Path
from typing import Annotated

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
    parse_settings,
    read_list,
    read_replies,
)
from rejoinder.cli.terminal import numbered, printable, quoted
from rejoinder.errors import RejoinderError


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
    from rejoinder.readers import read_dialogues
    from rejoinder.readers.intake import Intake

    if bool(turns) == bool(input_file):
        raise RejoinderError("Give either the turns of a conversation or --input.")
    intake = Intake(parse_columns(columns), dates, encoding)
    dialogues = read_dialogues([input_file], intake) if input_file else []
    for note in sorted(intake.notes):
        print(printable(note), file=sys.stderr)
    if input_file and not dialogues:
        raise RejoinderError(f"{input_file}: there are no messages.")
    responder = rejoinder.Responder.load(
        model,
        parse_settings(settings),
        approved=read_replies(approved),
        macros=read_replies(macros),
        block=read_list(block),
    )
    wishes = {"always": always, "prefix": prefix, "others": others or (), "like": like, "act": act}
    for index, answer in enumerate(
        responder.suggest_many([turns] if turns else dialogues, n, seed=seed, method=method, **wishes)
    ):
        if as_json:
            fields = {key: value for key, value in answer.as_dict().items() if value not in (None, [])}
            print(json.dumps({"replies": []} | fields), flush=True)
            continue
        if dialogues:
            print("\n" * bool(index) + quoted([dialogues[index].turns[-1].text]))
        print(numbered((suggestion.text for suggestion in answer), answer.reason), flush=True)
