"""Taking up a model whose folder was retrained or replaced, while the earlier one goes on answering."""

import gc
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rejoinder.server.batching import Batcher
from rejoinder.server.service import Service, warmed_up
from rejoinder.store.config import read_config
from rejoinder.store.files import CARD, MODEL_FILES
from rejoinder.suggest.responder import Responder

_POLL_SECONDS = 1.0
_logger = logging.getLogger(__name__)

_Snapshot = dict[str, tuple[int, int, int]]  # the inode, size and time of change of each file


class Reloader:
    def __init__(self, folder: Path, load: Callable[[], Responder]) -> None:
        """Make it before the first model is loaded, so that a change during that is not missed."""
        self._folder = folder
        self._load = load
        self._last_seen = self._snapshot()
        self._last_tried = self._last_seen
        self._retired: Batcher | None = None

    @contextmanager
    def watching(self, service: Service) -> Iterator[None]:
        """Check the folder on another thread for as long as the context lasts."""
        stop = threading.Event()

        def watch() -> None:
            while not stop.wait(_POLL_SECONDS):
                self.check(service)

        thread = threading.Thread(target=watch, name="rejoinder-reload")
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def check(self, service: Service) -> None:
        """A folder is tried once for each change, when it has been at rest since the last check."""
        if self._retired and self._retired.is_idle:
            self._retired = None
            gc.collect()  # an engine refers to itself, and its weights would stay until the collector next ran
        previous = self._last_seen
        self._last_seen = self._snapshot()
        is_at_rest = self._last_seen == previous
        if is_at_rest and self._last_seen != self._last_tried:
            self._last_tried = self._last_seen
            self._reload(service)

    def _reload(self, service: Service) -> None:
        try:
            if read_config(self._folder).is_provisional and service.batcher.responder.model.config.recipe.has_network:
                _logger.info("%s is being trained. The earlier model answers until that is done.", self._folder)
                return
            responder = warmed_up(self._load())
        except Exception as error:  # whatever is wrong with the new model, the old one is fine
            service.metrics.reloads.labels("failed").inc()
            _logger.warning("The earlier model goes on answering. %s", str(error) or type(error).__name__)
            return
        if self._snapshot() == self._last_tried:  # otherwise it may have read parts of two models
            self._retired = service.batcher
            service.switch_to(responder)
            service.metrics.reloads.labels("loaded").inc()
            _logger.info("Now serving the new model in %s.", self._folder)

    def _snapshot(self) -> _Snapshot:
        snapshot: _Snapshot = {}
        for name in set(MODEL_FILES) - {CARD}:
            with suppress(OSError):
                status = (self._folder / name).stat()
                snapshot[name] = (status.st_ino, status.st_size, status.st_ctime_ns)
        return snapshot
