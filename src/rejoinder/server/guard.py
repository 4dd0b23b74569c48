"""Who may call, and with how much: checked before a request's body is parsed."""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rejoinder.server.errors import RefusedError, response_to
from rejoinder.server.limits import (
    MAX_BODY_BYTES,
)
from rejoinder.server.page import FILES

_OPEN_PATHS = {*FILES, "/health", "/openapi.json"}  # they say nothing of the model
_BODY_SECONDS = 60
_BODY_SECONDS_WHEN_STOPPING = 3


@dataclass(frozen=True)
class Access:
    api_key: str | None = None
    hosts: tuple[str, ...] | None = ("localhost", "127.0.0.1", "[::1]")  # names that it answers to; None for any
    origins: tuple[str, ...] = ()  # of other sites' pages that may call it


class Guard:
    def __init__(self, app: ASGIApp, access: Access, stopping: asyncio.Event) -> None:
        self.app, self.access, self.stopping = app, access, stopping

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        try:
            self._check(Headers(scope=scope), scope["path"])
            body = await self._body_in_time(receive)
        except RefusedError as error:
            return await response_to(error)(scope, receive, send)
        if body["type"] == "http.disconnect":
            return

        async def replay() -> Message:
            return body

        answering = asyncio.ensure_future(self.app(scope, replay, send))
        hanging_up = asyncio.ensure_future(receive())
        with suppress(asyncio.CancelledError):  # at a forced stop, for which uvicorn would print a traceback
            await asyncio.wait([answering, hanging_up], return_when=asyncio.FIRST_COMPLETED)
        hanging_up.cancel()
        if not answering.cancel() and not answering.cancelled():  # a caller who has left gives up their place
            answering.result()

    async def _body_in_time(self, receive: Receive) -> Message:
        reading, stopping = asyncio.ensure_future(_whole_body(receive)), asyncio.ensure_future(self.stopping.wait())
        with suppress(asyncio.CancelledError):
            await asyncio.wait([reading, stopping], timeout=_BODY_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if self.stopping.is_set():
                await asyncio.wait([reading], timeout=_BODY_SECONDS_WHEN_STOPPING)
        stopping.cancel()
        if reading.cancel() or reading.cancelled():
            raise RefusedError(408, "The request's body did not arrive in time.", headers={"Connection": "close"})
        return reading.result()

    def _check(self, headers: Headers, path: str) -> None:
        access, host = self.access, headers.get("host", "").lower()
        name, _, port = host.rpartition(":")
        # A web page can make its own name resolve to this machine, and would then pass for the same origin.
        if access.hosts is not None and (name if port.isdecimal() else host) not in access.hosts:
            raise RefusedError(400, f"This server answers only to {', '.join(access.hosts)}.", code="invalid_host")
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}", *access.origins):
            raise RefusedError(403, "Pages of other sites may not call this server. See --allow-origin.")
        if access.api_key and path not in _OPEN_PATHS:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode(), access.api_key.encode()):
                challenge = {"WWW-Authenticate": "Bearer"}
                raise RefusedError(401, "The API key is missing or wrong.", code="invalid_api_key", headers=challenge)
        _check_size(int(headers.get("content-length", 0)))


async def _whole_body(receive: Receive) -> Message:
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        _check_size(len(body))
        if not message.get("more_body"):
            return {"type": "http.request", "body": bytes(body)}
    return message


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise RefusedError(413, f"The body may have at most {MAX_BODY_BYTES // 2**20} MiB. Send only the latest turns.")
