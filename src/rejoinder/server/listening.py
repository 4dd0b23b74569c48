"""Taking an address, and serving on it until told to stop."""

import asyncio
import ipaddress
import re
import signal
import socket
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI

from rejoinder.errors import RejoinderError
from rejoinder.server.guard import LOOPBACK_HOSTS, Access

_GRACE_SECONDS = 120  # for open requests, after SIGTERM or Ctrl-C
# An answer gives up the GIL at each call to NumPy, and by default waits 5 ms for it if another thread is busy.
_SWITCH_SECONDS = 2e-4


class _Server(uvicorn.Server):
    """A server that tells the application when it begins to stop."""

    def __init__(self, options: uvicorn.Config, stopping: asyncio.Event) -> None:
        super().__init__(options)
        self._stopping = stopping

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._stopping.set()
        await super().shutdown(sockets)


@dataclass(frozen=True)
class Listener:
    """A listening socket, and who may call on it."""

    socket: socket.socket
    url: str
    access: Access

    @classmethod
    def at(cls, host: str, port: int, api_key: str | None, origins: Sequence[str]) -> Self:
        """Begin to listen. Any address but loopback needs a key."""
        _check_options(api_key, origins)
        try:
            addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            ipv4_addresses = [entry for entry in addresses if entry[0] == socket.AF_INET]
            family, *_, address = (ipv4_addresses or addresses)[0]
            is_local = ipaddress.ip_address(address[0]).is_loopback
            if not is_local and not api_key:
                raise RejoinderError(f"Other machines could reach {host}, so it needs a key: set REJOINDER_API_KEY.")
            bound = socket.create_server(address, family=family)
        except (OSError, UnicodeError) as error:
            raise RejoinderError(f"Cannot listen on {host}, port {port}: {error}") from None
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for an acknowledgement
        name = f"[{host}]" if ":" in host else host.lower()
        hosts = _local_host_names(name, origins) if is_local else None
        return cls(bound, f"http://{name}:{bound.getsockname()[1]}", Access(api_key, hosts, tuple(origins)))

    def serve(self, app: FastAPI, stopping: asyncio.Event) -> None:
        sys.setswitchinterval(_SWITCH_SECONDS)
        options = uvicorn.Config(
            app, log_level="warning", access_log=False, lifespan="off", timeout_graceful_shutdown=_GRACE_SECONDS
        )
        server = _Server(options, stopping)

        def request_exit(*_: object) -> None:
            server.should_exit = True

        for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises them again after it has stopped cleanly
            signal.signal(number, request_exit)
        server.run([self.socket])


def _check_options(api_key: str | None, origins: Sequence[str]) -> None:
    if api_key is not None and not re.fullmatch(r"[!-~]+", api_key):
        raise RejoinderError("The API key must be of ASCII letters, digits and punctuation, without spaces.")
    for origin in origins:
        if not re.fullmatch(r"[a-z-]+://[a-z\d.-]+(:\d+)?", origin):
            raise RejoinderError(f"--allow-origin takes an origin such as https://help.example.com, not {origin!r}.")


def _local_host_names(name: str, origins: Sequence[str]) -> tuple[str, ...]:
    """The names that a server on loopback answers to. An allowed site may be a proxy that passes on its own name."""
    proxies = [urlsplit(origin).hostname or name for origin in origins]
    return tuple(dict.fromkeys([*LOOPBACK_HOSTS, name, *proxies]))
