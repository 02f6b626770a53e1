"""Zstandard, as used for everything large in Redis and SQL."""

import sys

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def compress(data: bytes) -> bytes:
    return zstd.compress(data, level=1)


def decompress(data: bytes) -> bytes:
    """Raises ValueError for damaged data."""
    try:
        return zstd.decompress(data)
    except (zstd.ZstdError, EOFError) as error:
        raise ValueError(f"damaged data: {error}") from None
