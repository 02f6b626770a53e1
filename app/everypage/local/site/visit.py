"""One request as the site saw it, and what a list of them says about politeness."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise


@dataclass
class Visit:
    """Times are on the `time.monotonic` clock."""

    method: str
    path: str  # with its query
    headers: dict[str, str]  # by lower-case name
    started: float  # when the kernel received it, where the kernel tells
    connection: int  # numbered from 1, in the order accepted
    body: bytes = b""
    hit: int = 0  # 1 for the first request for this path, 2 for the second...
    status: int | None = None
    ended: float | None = None  # just before the last byte, or when the client hung up
    hung_up: bool = False


def smallest_gap(visits: Iterable[Visit]) -> float:
    starts = sorted(visit.started for visit in visits)
    return min((later - earlier for earlier, later in pairwise(starts)), default=math.inf)


def most_at_once(visits: Iterable[Visit]) -> int:
    changes = []
    for visit in visits:
        changes += [(visit.started, 1), (visit.ended or math.inf, -1)]
    return max(accumulate(change for _, change in sorted(changes)), default=0)
