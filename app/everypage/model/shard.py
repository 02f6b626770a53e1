"""Which shard a URL belongs to. A whole registered domain shares one, and so one politeness."""

from zlib import crc32

from everypage.model.url import host_of, registered_domain


def gate_key(gate: str) -> int:
    """A number that keeps a gate's rows together in SQL. Two gates that share one share a turn."""
    return crc32(gate.encode()) >> 1


def shard_of(url: str, shards: int) -> int:
    if shards == 1:
        return 0
    return crc32(registered_domain(host_of(url)).encode()) % shards
