"""All that runs in a writer: each shard's commits, pushed seeds and sinks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from everypage.calls.pushed_seeds import PushedSeeds
from everypage.export.sinks.supervisor import SinkSupervisor
from everypage.services import Services
from everypage.worker.heartbeat import Heartbeat, new_node_name
from everypage.writer.election import WriterElection

log = logging.getLogger("everypage")


@contextmanager
def writing(services: Services) -> Iterator[None]:
    """Runs in threads of this process."""
    name = new_node_name()
    heartbeat, writers = Heartbeat(services, name, "writer"), WriterElection(services)
    pushed = PushedSeeds(services, wanted=writers.serves_first_shard)
    sinks = SinkSupervisor(services, wanted=writers.serves_first_shard)
    try:
        heartbeat.loop.start()
        writers.start()
        pushed.loop.start()
        sinks.loop.start()
        log.info("Writer %s is ready", name)
        yield
    finally:
        sinks.loop.stop()
        pushed.loop.stop()
        writers.stop()
        heartbeat.leave()
