import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import rejoinder
from rejoinder.cli.options import Count, Json, Method, ModelFolder, Seed, Settings, parse_settings
from rejoinder.cli.terminal import NO_REPLY, numbered, quoted
from rejoinder.errors import RejoinderError


def reply(
    model: ModelFolder,
    turns: Annotated[
        list[str] | None, typer.Argument(metavar="[TURN]...", help="The conversation, ending with the turn to answer.")
    ] = None,
    n: Count = 3,
    input_file: Annotated[
        Path | None, typer.Option("--input", metavar="FILE.jsonl", help="Answer each conversation in a file.")
    ] = None,
    as_json: Json = False,
    seed: Seed = 0,
    method: Method = "default",
    settings: Settings = None,
) -> None:
    """Suggest replies to a conversation."""
    from rejoinder.corpus.readers import read_dialogues

    if bool(turns) == bool(input_file):
        raise RejoinderError("Give either the turns of a conversation or --input.")
    dialogues = read_dialogues([input_file]) if input_file else []
    responder = rejoinder.Responder.load(model, parse_settings(settings))
    for index, answer in enumerate(
        responder.suggest_many([turns] if turns else dialogues, n, seed=seed, method=method)
    ):
        if as_json:
            reason = {} if answer else {"reason": NO_REPLY}
            print(json.dumps({"replies": [asdict(suggestion) for suggestion in answer], **reason}), flush=True)
            continue
        if dialogues:
            print("\n" * bool(index) + quoted([dialogues[index].turns[-1].text]))
        print(numbered(suggestion.text for suggestion in answer), flush=True)
