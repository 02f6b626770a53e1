"""Repairs to what a run's restoration from SQL would not put right."""

from collections.abc import Sequence

from everypage.frontier.shard import Shard
from everypage.model.entry import Run

_STEP = 500


def recount_slots(shard: Shard, hosts: Sequence[str]) -> None:
    for start in range(0, max(len(hosts), 1), _STEP):
        shard.run("recount_slots", *hosts[start : start + _STEP])


def relist_queues(shard: Shard, run: Run) -> None:
    """Make sure that dropping the run finds every queue, or its URLs would be queued twice."""
    prefix = shard.key("queue", run=run.key, gate="", rank="").removesuffix(":")
    for keys in shard.scan(prefix, _STEP):
        pairs = [part for key in keys for part in key[len(prefix) :].rsplit(b":", 1)]
        shard.run("relist_queues", run.key, *pairs)
