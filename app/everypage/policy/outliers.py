"""Which worker, host or proxy stands out from its peers."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

_ENOUGH_REQUESTS = 20
_TIMES_WORSE = 3
_MORE_FAILURES = 0.1
_MORE_LATENCY_MS = 100


class Showing(NamedTuple):
    requests: int
    failure_share: float
    latency_ms: float


def outliers(peers: Sequence[Showing]) -> list[str | None]:
    """For each peer `failures`, `latency` or None, against the median of the others."""
    judged = {i: peer for i, peer in enumerate(peers) if peer.requests >= _ENOUGH_REQUESTS}
    flags: list[str | None] = [None] * len(peers)
    for index, peer in judged.items():
        if not (others := [other for i, other in judged.items() if i != index]):
            break
        if _worse(peer.failure_share, [each.failure_share for each in others], _MORE_FAILURES):
            flags[index] = "failures"
        elif _worse(peer.latency_ms, [each.latency_ms for each in others], _MORE_LATENCY_MS):
            flags[index] = "latency"
    return flags


def _worse(value: float, others: Sequence[float], margin: float) -> bool:
    usual = median(others)
    return value >= max(_TIMES_WORSE * usual, usual + margin)
