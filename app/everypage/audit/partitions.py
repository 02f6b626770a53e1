"""Ranges of fingerprints, each with few enough rows for their set to fit in memory."""

from collections.abc import Iterable
from itertools import islice
from math import ceil
from typing import NamedTuple

# A set of this many takes about 110 MB, and is just short of doubling its table.
ROWS_PER_PARTITION = 1_200_000
_END = b"\xff" * 17


class Partition(NamedTuple):
    low: bytes
    high: bytes

    def within(self, fingerprints: Iterable[bytes]) -> Iterable[bytes]:
        low, high = self
        if not low and high == _END:
            return fingerprints
        return (each for each in fingerprints if low < each < high)

    def absent(self, fingerprints: Iterable[bytes], known: set[bytes]) -> set[bytes]:
        absent, rest = set[bytes](), iter(self.within(fingerprints))
        # Twice as fast as one by one: in this tight loop, the processor's cache misses overlap.
        while some := set(islice(rest, 256)):
            absent |= some - known
        return absent


def partitions(rows: int) -> list[Partition]:
    count = max(1, ceil(rows / ROWS_PER_PARTITION))
    # A bound is shorter than a fingerprint, so it equals none.
    bounds = [b"", *((2**32 * n // count).to_bytes(4) for n in range(1, count)), _END]
    return list(map(Partition, bounds, bounds[1:]))
