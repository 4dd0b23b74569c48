"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from rejoinder.errors import RejoinderError

Data = Annotated[list[Path], typer.Argument(metavar="DATA...", help="Messages JSON Lines, CSV or DailyDialog files.")]
ModelFolder = Annotated[Path, typer.Option("--model", metavar="DIR", help="A folder made by `train`.")]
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


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    settings = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise RejoinderError(f"--set takes KEY=VALUE, such as reply.samples=8, not {pair!r}.")
        settings[key.strip()] = value.strip()
    return settings
