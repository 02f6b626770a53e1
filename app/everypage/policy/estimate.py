"""The shortest time in which a job's own rules let it fetch a set of URLs."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from everypage.model.job import Job
from everypage.model.url import registered_domain


class Floor(NamedTuple):
    seconds: float
    urls: int
    gate: str | None  # the host or `*.domain` that sets it; None if the job's total rate does


def shortest_time(job: Job, urls_by_host: Iterable[tuple[str, int]]) -> Floor:
    """The first request starts at once, so N of them take N - 1 gaps."""
    floor, total, by_domain = Floor(0, 0, None), 0, Counter[str]()
    for host, count in urls_by_host:
        total += count
        if count > 1 and (seconds := (count - 1) * delay_of(job, host)) > floor.seconds:
            floor = Floor(seconds, count, host)
        if job.polite_by == "domain":
            by_domain[f"*.{registered_domain(host)}"] += count
    floors = [Floor((n - 1) * delay_of(job, gate), n, gate) for gate, n in by_domain.items()]
    if job.rate:
        floors.append(Floor((total - 1) / job.rate, total, None))
    return max([floor, *floors], key=lambda each: each.seconds)


def delay_of(job: Job, gate: str) -> float:
    """Finds the gate's rule as lua/shared/rules.lua does."""
    name = gate.removeprefix("*.")
    name = name.rpartition(":")[0] if name.rpartition(":")[2].isdigit() else name
    labels = name.split(".") if job.hosts else []
    patterns = (gate, name, *("*." + ".".join(labels[n:]) for n in range(len(labels))))
    rule = next((job.hosts[each] for each in patterns if each in job.hosts), None)
    return job.delay if rule is None or rule.delay is None else rule.delay
