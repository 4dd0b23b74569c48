import sys
from typing import Annotated

import typer

import rejoinder
from rejoinder.cli.options import (
    Approved,
    Block,
    Macros,
    ModelFolder,
    Settings,
    parse_settings,
    read_list,
    read_replies,
)
from rejoinder.corpus.dialogue import tidy


def serve(
    model: ModelFolder = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[str, typer.Option(help="Any address but loopback needs an API key.")] = "127.0.0.1",
    api_key: Annotated[
        str | None,
        typer.Option(metavar="KEY", envvar="REJOINDER_API_KEY", help="What callers must send as a bearer token."),
    ] = None,
    origins: Annotated[
        list[str] | None, typer.Option("--allow-origin", metavar="URL", help="A site whose pages may call. Repeatable.")
    ] = None,
    approved: Approved = None,
    macros: Macros = None,
    block: Block = None,
    settings: Settings = None,
) -> None:
    """Serve suggestions over HTTP, with a page to try them on."""
    from rejoinder.server.app import create_app
    from rejoinder.server.listening import Listener

    listener = Listener.at(host, port, api_key, origins or ())
    with listener.socket:
        responder = rejoinder.Responder.load(
            model,
            parse_settings(settings),
            approved=read_replies(approved),
            macros=read_replies(macros),
            block=read_list(block),
        )
        app = create_app(responder, tidy(model.resolve().name) if model else "default", listener.access)
        print(f"Serving on {listener.url}", file=sys.stderr, flush=True)
        listener.serve(app)
