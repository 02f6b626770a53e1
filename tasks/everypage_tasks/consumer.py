"""Celery's consumer, made to outlive a broker that dies while tasks are running."""

import time
from typing import Any

from celery.worker.consumer import Consumer as CeleryConsumer

_RETRY_SECONDS = 2


class Consumer(CeleryConsumer):  # type: ignore[misc]
    def on_connection_error_before_connected(self, exc: BaseException) -> None:
        """A Redis at its maxmemory refuses at once, and Celery would ask five times a second."""
        super().on_connection_error_before_connected(exc)
        time.sleep(_RETRY_SECONDS)

    def on_connection_error_after_connected(self, exc: BaseException) -> None:
        """kombu would use the dismantled connection, and the AttributeError would end the worker.

        The messages stay unacknowledged and come back later, which every task here allows.
        """
        if channel := self.task_consumer and self.task_consumer.channel:
            channel.do_restore = False
            channel.basic_ack = channel.basic_reject = _do_nothing
        super().on_connection_error_after_connected(exc)


def _do_nothing(*_: Any, **__: Any) -> None:
    pass
