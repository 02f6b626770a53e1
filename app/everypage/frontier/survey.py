"""A sample of a run's hosts, which costs the same however many there are."""

from everypage.frontier.shard import Shard
from everypage.model.entry import Run
from everypage.policy.limit_facts import HostFacts


def survey_hosts(shard: Shard, run: Run, most: int) -> tuple[int, list[HostFacts]]:
    """How many hosts have open URLs, and up to `most` of them."""
    total, rows = shard.run("survey", run.key, most)
    return total, [HostFacts._make(map(_plain, row)) for row in rows]


def _plain(value: bytes | int) -> str | int:
    return value.decode(errors="replace") if isinstance(value, bytes) else value
