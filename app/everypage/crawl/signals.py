"""Listens to Redis channels. A message only ends a wait early, so a lost one is harmless."""

from collections.abc import Callable, Mapping

from redis.client import PubSub

from everypage.crawl.duty import Duty
from everypage.crawl.services import Services
from everypage.frontier.connection import subscribe

_SILENCE_SECONDS = 30


class Signals:
    def __init__(self, services: Services, handlers: Mapping[str, Callable[[bytes], None]]) -> None:
        self._services = services
        self._handlers = handlers
        self._listener: PubSub | None = None
        self.duty = Duty("signals", self._listen, services.settings)

    def _listen(self) -> float:
        listener = self._listener or subscribe(self._services.redis, *self._handlers)
        self._listener = None
        try:
            if message := listener.get_message(timeout=_SILENCE_SECONDS):
                self._handlers[message["channel"].decode()](message["data"])
                self._listener = listener
        finally:
            # After a long silence too: the server may have gone without a word.
            if self._listener is None:
                listener.close()
        return 0
