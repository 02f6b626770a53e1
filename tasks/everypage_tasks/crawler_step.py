"""The boot step that turns a Celery worker into a crawler."""

import signal
import sys
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from celery import bootsteps, signals
from celery.concurrency.thread import TaskPool

from everypage.calls.server import CallServer
from everypage.frontier.servers import celery_redis_url, describe_lack, lacking_for_celery
from everypage.local.crawling import as_a_role
from everypage.logs import format_logs
from everypage.model.errors import BadInput, EverypageError, Unavailable
from everypage.services import TRANSIENT_ERRORS, outages_explained
from everypage.settings import Settings, load_settings, mask_passwords
from everypage.startup import is_away, when_services_answer
from everypage.worker.heartbeat import new_node_name
from everypage.worker.worker import Worker
from everypage_tasks.celery_app import app
from everypage_tasks.fetching import fetch
from everypage_tasks.messages import ClaimSender, deliver, worker_queue
from everypage_tasks.sweep import Sweep


def _check_broker(settings: Settings) -> None:
    """Celery would try a refused login for ever. A crawl can begin while the broker is away."""
    try:
        if lacking := lacking_for_celery(settings):
            raise Unavailable(" ".join(describe_lack(lacking, "Celery")))
    except TRANSIENT_ERRORS as error:
        if not is_away(error):
            why = f"The broker at {celery_redis_url(settings)} failed: {error}"
            raise Unavailable(mask_passwords(why)) from error


class CrawlerStep(bootsteps.StartStopStep):  # type: ignore[misc]
    requires = ("celery.worker.components:Pool",)

    def __init__(self, parent: Any, **options: Any) -> None:
        super().__init__(parent, **options)
        self._name = new_node_name()
        self._running = ExitStack()
        self._resources = ExitStack()
        # Celery has no handlers yet, and the wait for Redis and SQL may be long.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            self._open(parent)
        except KeyboardInterrupt:
            self._resources.close()
            raise SystemExit(0) from None
        except EverypageError as error:
            self._resources.close()
            print(f"Error: {error}", file=sys.stderr)
            raise SystemExit(2 if isinstance(error, BadInput) else 1) from None

    def _open(self, parent: Any) -> None:
        if not issubclass(parent.pool_cls, TaskPool):
            raise BadInput("everypage's workers need Celery's threads pool: leave out --pool.")
        settings, threads = load_settings(), parent.concurrency
        format_logs(settings)
        with outages_explained(settings):
            services = self._resources.enter_context(as_a_role(settings, threads))
            _check_broker(settings)
            self._claim_sender = ClaimSender(self._name)
            new_worker = partial(Worker, services, self._name, threads, self._claim_sender.publish)
            self._crawler = when_services_answer(settings, new_worker)
            self._calls = CallServer(services, self._crawler, partial(deliver, parent.hostname))
        self._sweep = Sweep(services)
        app.amqp.queues.select_add(worker_queue(self._name))

    def start(self, parent: Any) -> None:
        task_class = type(app.tasks[fetch.name])
        task_class.crawler, task_class.calls = self._crawler, self._calls
        task_class.is_watched = lambda _: parent.consumer.sends_task_events()
        self._running.callback(self._remove_queue)
        self._running.callback(self._calls.stop)
        self._running.callback(self._crawler.stop)
        self._running.callback(self._sweep.loop.stop)
        self._crawler.start()
        self._calls.start()
        self._sweep.loop.start()
        signals.worker_shutting_down.connect(partial(self._on_signal, parent), weak=False)
        signals.worker_shutdown.connect(lambda **_: self._resources.close(), weak=False)

    def close(self, parent: Any) -> None:
        """Celery calls this first of all, while the pool still runs."""
        self._running.close()

    def _on_signal(self, parent: Any, **_: Any) -> None:
        self._crawler.feeder.loop.stopping = True
        if parent.hub:
            parent.hub.call_soon(lambda: None)  # or the loop would notice a second later

    def _remove_queue(self) -> None:
        self._claim_sender.close()
        with suppress(Exception), app.connection_for_write() as connection:
            channel = connection.ensure_connection(max_retries=0).default_channel
            if connection.transport.driver_type == "redis":
                queue = worker_queue(self._name).bind(channel)
                queue.declare()
                queue.delete()
