"""`rejoinder serve`."""

import logging
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from rejoinder.cli.options import Approved, Block, Macros, ModelFolder, Settings, responder_loader
from rejoinder.dialogues.dialogue import tidy
from rejoinder.server.limits import PATIENCE_SECONDS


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
    feedback: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the feedback's conversations here, scrubbed, to train on.")
    ] = None,
    reload: Annotated[bool, typer.Option(help="Take up the model when its folder changes.")] = True,
    patience: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="The memory answers alone if the queue would take longer.")
    ] = PATIENCE_SECONDS,
) -> None:
    """Serve suggestions over HTTP, with a page to try them on."""
    from rejoinder.server.app import create_app
    from rejoinder.server.conversation_log import ConversationLog
    from rejoinder.server.listening import Listener
    from rejoinder.server.reloading import Reloader
    from rejoinder.server.service import Service, warmed_up

    logger = logging.getLogger("rejoinder.server")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    listener = Listener.at(host, port, api_key, origins or ())
    with listener.socket:
        log = ConversationLog(feedback) if feedback else None
        load = responder_loader(model, settings, approved, macros, block)
        reloader = Reloader(model, load) if reload and model and model.is_dir() else None
        model_name = tidy(model.resolve().name) if model else "default"
        service = Service(warmed_up(load()), model_name, patience)
        app = create_app(service, listener.access, log)
        print(f"Serving on {listener.url}", file=sys.stderr, flush=True)
        with reloader.watching(service) if reloader else nullcontext():
            listener.serve(app, service.stopping)
