"""`rejoinder train`."""

from pathlib import Path
from typing import Annotated

import typer

import rejoinder
from rejoinder.cli.options import (
    Block,
    Columns,
    Data,
    Dates,
    Encoding,
    Keep,
    ReplyAs,
    Seed,
    Settings,
    parse_columns,
    parse_settings,
    read_list,
)
from rejoinder.cli.terminal import resumable


def train(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model folder to write.")],
    valid: Annotated[Path | None, typer.Option(metavar="FILE", help="Otherwise some of DATA is held out.")] = None,
    from_model: Annotated[
        Path | None, typer.Option("--from", metavar="MODEL", help="Carry on from this model. DATA is what is new.")
    ] = None,
    forget: Annotated[
        list[str] | None,
        typer.Option(metavar="CUSTOMER", help="Train anew without this id, e-mail address, phone or name. Repeatable."),
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE.toml",
            help="pretrained, instant, chat, tiny, a system of the papers, or a file. Otherwise it suits the log.",
        ),
    ] = None,
    base: Annotated[str | None, typer.Option(metavar="HUB_NAME|DIR", help="The model to start from.")] = None,
    reply_as: ReplyAs = None,
    columns: Columns = None,
    dates: Dates = None,
    encoding: Encoding = None,
    keep: Keep = None,
    block: Block = None,
    minutes: Annotated[float | None, typer.Option(help="The budget for all stages. 20 unless the recipe says.")] = None,
    seed: Seed = 0,
    settings: Settings = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace another run in --out.")] = False,
) -> None:
    """Train a model on conversations. Repeating an interrupted command resumes it."""
    overrides = parse_settings(settings)
    with resumable():
        rejoinder.train(
            data,
            out,
            valid=valid,
            from_model=from_model,
            forget=forget or (),
            recipe=recipe,
            base=base,
            reply_as=reply_as or (),
            minutes=minutes,
            seed=seed,
            settings=overrides,
            overwrite=overwrite,
            columns=parse_columns(columns),
            dates=dates,
            encoding=encoding,
            keep=read_list(keep),
            block=read_list(block),
        )
