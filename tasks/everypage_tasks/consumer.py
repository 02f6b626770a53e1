"""Celery's consumer, made to outlive a broker that dies while tasks are running."""

import time
from typing import Any

from celery.worker.consumer import Consumer as CeleryConsumer
from kombu.transport import redis, virtual

from everypage_tasks.messages import is_claim

_RETRY_SECONDS = 2


class _Acknowledgements(redis.QoS):  # type: ignore[misc]
    """kombu copies each message back to Redis until it is acknowledged. A claim needs no copy:
    only this process can run it, and its lease brings the URL back.
    """

    def append(self, message: Any, tag: str) -> None:
        (virtual.QoS if is_claim(message) else redis.QoS).append(self, message, tag)

    def ack(self, tag: str) -> None:
        message = self._delivered.get(tag)
        (virtual.QoS if message and is_claim(message) else redis.QoS).ack(self, tag)


class Consumer(CeleryConsumer):  # type: ignore[misc]
    def connection_for_read(self, heartbeat: float | None = None) -> Any:
        connection = super().connection_for_read(heartbeat)
        if isinstance(connection.default_channel, redis.Channel):
            connection.default_channel.QoS = _Acknowledgements
        return connection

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
