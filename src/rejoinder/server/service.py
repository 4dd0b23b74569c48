"""What all routes share: the model that is answering now, and the counts."""

import asyncio
import time

from rejoinder.server.batching import Batcher
from rejoinder.server.limits import PATIENCE_SECONDS
from rejoinder.server.metrics import Metrics
from rejoinder.suggest.responder import Responder


def warmed_up(responder: Responder) -> Responder:
    """Return the responder after a first answer, which shows that it works and loads what is loaded on first use."""
    if not responder.suggest("Hello"):
        responder.suggest("Hello", always=True)
    return responder


class Service:
    def __init__(self, responder: Responder, name: str, patience: float = PATIENCE_SECONDS) -> None:
        self.name = name
        self._patience = patience
        self.metrics = Metrics()
        self.stopping = asyncio.Event()
        self.switch_to(responder)

    def switch_to(self, responder: Responder) -> None:
        """Requests that have begun keep the earlier batcher, and its model is freed when they are done."""
        self.batcher = Batcher(responder, self.metrics, self._patience)
        self.loaded_at = int(time.time())
        self.metrics.loaded_at.set(self.loaded_at)
