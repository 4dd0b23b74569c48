"""Options that several commands share, and what turns their values into the library's arguments."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import rejoinder
from rejoinder.errors import RejoinderError

if TYPE_CHECKING:
    from rejoinder.readers.macros import Macro

Data = Annotated[list[Path], typer.Argument(metavar="DATA...", help="Files or folders of conversations.")]
ModelFolder = Annotated[
    Path | None,
    typer.Option("--model", metavar="DIR|large", help="A folder made by `train`, or a bundled model."),
]
Count = Annotated[int, typer.Option("-n", min=1, help="The most replies to give.")]
Seed = Annotated[int, typer.Option(help="Fixes everything that is random.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Method = Annotated[str, typer.Option(help="default, or a baseline: beams, diverse-beams, sampling or sampling-set.")]
ReplyAs = Annotated[
    list[str] | None, typer.Option(metavar="SPEAKER|all", help="Whose turns are the replies. Repeat for several.")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting of the recipe. Repeatable.")
]
Protocol = Annotated[str, typer.Option(metavar="default|dai|sun", help="Our figures, or a paper's.")]
Train = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="The training data, if it has moved or for a file of replies.")
]
Limit = Annotated[int, typer.Option(min=0, help="The most contexts to score; 0 for all.")]
First = Annotated[Path, typer.Option(metavar="DIR|FILE", help="A model folder, or a file of replies.")]
Second = Annotated[Path, typer.Option(metavar="DIR|FILE", help="The system to compare it with.")]
Judges = Annotated[
    list[str] | None, typer.Option("--judge", metavar="dialogrpt|DIR", help="Also rate the replies. Repeatable.")
]
Vectors = Annotated[
    str | None, typer.Option(metavar="FILE|HUB_NAME", help="GloVe or word2vec vectors, or a model's embeddings.")
]
Smoothing = Annotated[
    str | None,
    typer.Option(metavar="METHOD@NLTK", help="BLEU's: 7 or 4, as in NLTK 3.4, 3.5 or 3.7. 7@3.4 unless given."),
]
BleuOrder = Annotated[int | None, typer.Option(metavar="3|4", help="For the protocol of Dai et al. 3 unless given.")]
Columns = Annotated[
    list[str] | None, typer.Option("--column", metavar="ROLE=NAME", help="A table's own name for a column. Repeatable.")
]
Dates = Annotated[str | None, typer.Option(metavar="day-first|month-first", help="For dates that could be either.")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="Of text files that are not UTF-8, as in cp1251.")]
Keep = Annotated[Path | None, typer.Option(metavar="FILE", help="Your own numbers and addresses, not to be scrubbed.")]
Block = Annotated[Path | None, typer.Option(metavar="FILE", help="Words that no suggestion may hold, one a line.")]
Approved = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Suggest only these: a list, or an export of macros.")
]
Macros = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Saved replies, to offer beside the others when they fit.")
]
Always = Annotated[bool, typer.Option("--always", help="Answer however unsure.")]


def given(**options: Any) -> dict[str, Any]:
    """Drop the options that were left unset, so that their defaults live in one place."""
    return {name: value for name, value in options.items() if value is not None}


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    return _parse_pairs(pairs, "--set takes KEY=VALUE, such as reply.samples=8")


def parse_columns(pairs: list[str] | None) -> dict[str, str]:
    columns = _parse_pairs(pairs, "--column takes ROLE=NAME, such as text=Body")
    return {role.lower(): name for role, name in columns.items()}


def _parse_pairs(pairs: list[str] | None, usage: str) -> dict[str, str]:
    parsed = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise RejoinderError(f"{usage}, not {pair!r}.")
        parsed[key.strip()] = value.strip()
    return parsed


def read_list(path: Path | None) -> list[str] | None:
    from rejoinder.readers.lists import read_entries

    return None if path is None else read_entries(path)


def read_replies(path: Path | None) -> "list[Macro] | None":
    from rejoinder.readers.macros import read_macros

    return None if path is None else read_macros(path)


def responder_loader(
    model: Path | None, settings: list[str] | None, approved: Path | None, macros: Path | None, block: Path | None
) -> Callable[[], "rejoinder.Responder"]:
    """Read the lists now, and return a function that loads the model with them each time that it is called."""
    return partial(
        rejoinder.Responder.load,
        model,
        parse_settings(settings),
        approved=read_replies(approved),
        macros=read_replies(macros),
        block=read_list(block),
    )
