"""Redis's clock, read locally, so that times from different machines can be compared."""

import time
from contextlib import suppress

from everypage.frontier.connection import REDIS_TROUBLE
from everypage.frontier.shard import Shard

_COMPARE_EVERY_SECONDS = 60


class RedisClock:
    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._offset_ms = 0.0
        self._compare_at = 0.0

    def now_ms(self) -> float:
        return time.time() * 1000 + self._offset_ms

    def keep_in_step(self) -> None:
        """Moves only as far as the difference is certain, so on Redis's own machine never."""
        if time.monotonic() < self._compare_at:
            return
        with suppress(*REDIS_TROUBLE):
            before_ms, redis_ms, after_ms = self.now_ms(), self._shard.state().now_ms, self.now_ms()
            if self._compare_at <= time.monotonic():  # no other thread has moved it meanwhile
                self._compare_at = time.monotonic() + _COMPARE_EVERY_SECONDS
                self._offset_ms += max(0, redis_ms - after_ms) + min(0, redis_ms + 1 - before_ms)
