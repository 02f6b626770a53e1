"""Which shard a URL belongs to. A whole registered domain shares one, and so one politeness."""

from zlib import crc32

from everypage.model.url import host_of, registered_domain


def shard_of(url: str, shards: int) -> int:
    if shards == 1:
        return 0
    return crc32(registered_domain(host_of(url)).encode()) % shards
