"""On a Redis broker: returns dead workers' messages promptly, and removes their queues."""

import time

from everypage.crawl.duty import Duty
from everypage.crawl.services import Services
from everypage.frontier.nodes import list_nodes
from everypage.model.broker import VISIBILITY_LEASES
from everypage_tasks.celery_app import app
from everypage_tasks.messages import WORKERS_EXCHANGE, worker_queue

_MESSAGES_PER_SWEEP = 2000


class Sweep:
    """kombu sweeps only every 100 s, and restores ten messages each time."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._missed_since: dict[str, float] = {}
        self.duty = Duty("broker sweep", self._sweep, services.settings)

    def _sweep(self) -> float:
        lease_seconds = self._services.settings.lease_seconds
        with app.connection_for_write() as connection:
            if connection.transport.driver_type != "redis":
                self.duty.stop()
                return 0
            channel = connection.ensure_connection(max_retries=0).default_channel
            channel.qos.restore_visible(num=_MESSAGES_PER_SWEEP, interval=1)
            alive = {node.name for node in list_nodes(self._services.redis) if node.alive}
            gone = {name for name, _, _ in channel.get_table(WORKERS_EXCHANGE.name)} - alive
            now = time.monotonic()
            self._missed_since = {name: self._missed_since.get(name, now) for name in gone}
            for name, since in self._missed_since.items():
                queue = worker_queue(name).bind(channel)
                queue.purge()
                # Only now can no restored message bring the queue back.
                if now - since > 2 * VISIBILITY_LEASES * lease_seconds:
                    queue.declare()
                    queue.delete()
        return lease_seconds / 2
