"""Checking a request's host, origin, key and size before its body is parsed."""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rejoinder.server.errors import RefusedError, error_response
from rejoinder.server.limits import MAX_BODY_BYTES
from rejoinder.server.page import FILES

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
_OPEN_PATHS = {*FILES, "/health", "/openapi.json"}  # these need no key, since they say nothing of the model
_BODY_SECONDS = 60
_BODY_SECONDS_WHEN_STOPPING = 3


@dataclass(frozen=True)
class Access:
    """Who may call the server."""

    api_key: str | None = None
    hosts: tuple[str, ...] | None = LOOPBACK_HOSTS  # the names that it answers to, or None for any
    origins: tuple[str, ...] = ()  # of other sites' pages that may call it


class Guard:
    """Middleware that refuses a request or reads its whole body, and that cancels it if the caller hangs up."""

    def __init__(self, app: ASGIApp, access: Access, stopping: asyncio.Event) -> None:
        self._app = app
        self._access = access
        self._stopping = stopping

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        try:
            self._check_headers(Headers(scope=scope), scope["path"])
            body = await self._body_in_time(receive)
        except RefusedError as error:
            await error_response(error)(scope, receive, send)
            return
        if body["type"] == "http.disconnect":
            return

        async def replay() -> Message:
            return body

        answering = asyncio.ensure_future(self._app(scope, replay, send))
        hanging_up = asyncio.ensure_future(receive())
        with suppress(asyncio.CancelledError):  # at a forced stop, for which uvicorn would print a traceback
            await asyncio.wait([answering, hanging_up], return_when=asyncio.FIRST_COMPLETED)
        hanging_up.cancel()
        if not answering.done():
            answering.cancel()  # a caller who has left gives up their place in the queue
        elif not answering.cancelled():
            answering.result()  # raises whatever the application did

    async def _body_in_time(self, receive: Receive) -> Message:
        """Wait for the body, but only briefly once the server is stopping."""
        reading = asyncio.ensure_future(_whole_body(receive))
        stopping = asyncio.ensure_future(self._stopping.wait())
        with suppress(asyncio.CancelledError):
            await asyncio.wait([reading, stopping], timeout=_BODY_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if self._stopping.is_set():
                await asyncio.wait([reading], timeout=_BODY_SECONDS_WHEN_STOPPING)
        stopping.cancel()
        if not reading.done() or reading.cancelled():
            reading.cancel()
            raise RefusedError(408, "The request's body did not arrive in time.", headers={"Connection": "close"})
        return reading.result()

    def _check_headers(self, headers: Headers, path: str) -> None:
        access = self._access
        host = headers.get("host", "").lower()
        # A web page can make its own name resolve to this machine, and would then pass for the same origin.
        if access.hosts is not None and _without_port(host) not in access.hosts:
            raise RefusedError(400, f"This server answers only to {', '.join(access.hosts)}.", code="invalid_host")
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}", *access.origins):
            raise RefusedError(403, "Pages of other sites may not call this server. See --allow-origin.")
        if access.api_key and path not in _OPEN_PATHS:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(token.encode(), access.api_key.encode()):
                challenge = {"WWW-Authenticate": "Bearer"}
                raise RefusedError(401, "The API key is missing or wrong.", code="invalid_api_key", headers=challenge)
        _check_size(int(headers.get("content-length", 0)))


def _without_port(host: str) -> str:
    name, _, port = host.rpartition(":")
    return name if port.isdecimal() else host


async def _whole_body(receive: Receive) -> Message:
    """One message with the whole body, or the message that says that the caller has left."""
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] != "http.request":
            return message
        body += message.get("body", b"")
        _check_size(len(body))
        if not message.get("more_body"):
            return {"type": "http.request", "body": bytes(body)}


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise RefusedError(413, f"The body may have at most {MAX_BODY_BYTES // 2**20} MiB. Send only the latest turns.")
