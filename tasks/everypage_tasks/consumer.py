"""Celery's consumer, made to outlive a broker that dies while tasks are running."""

from typing import Any

from celery.worker.consumer import Consumer as CeleryConsumer


class Consumer(CeleryConsumer):  # type: ignore[misc]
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
