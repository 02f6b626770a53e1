"""Every use of urllib3's private parts.

pyproject.toml bounds its version, and tests/fetch/test_private_parts.py fails when one moves.
"""

from collections.abc import Hashable
from contextlib import suppress
from queue import LifoQueue
from typing import Any

from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool
from urllib3.connection import HTTPConnection
from urllib3.util.ssltransport import SSLTransport

__all__ = ["KeyedPools", "SSLTransport"]


class KeyedPools:
    """The pools of a requests adapter, under our own keys and with our own kind of connection."""

    def __init__(self, kind: type[HTTPConnection], pools: int, size: int) -> None:
        self._adapter = HTTPAdapter(pool_connections=pools, pool_maxsize=1)
        self._manager: Any = self._adapter.poolmanager
        # urllib3 fills each new pool with `pool_maxsize` blanks, so the size is the queue's alone.
        parts = {"ConnectionCls": kind, "QueueCls": lambda *_: LifoQueue(size)}
        pool_class = type("Pool", (HTTPConnectionPool,), parts)
        self._manager.pool_classes_by_scheme = {"http": pool_class}  # we add TLS when we dial

    def take(self, key: Hashable, host: str, port: int) -> Any:
        return self._pool(key, host, port)._get_conn()

    def keep(self, key: Hashable, host: str, port: int, connection: HTTPConnection) -> None:
        pool = self._pool(key, host, port)
        if pool.pool is not None and pool.pool.full():
            pool._get_conn().close()  # or urllib3 would log a warning
        pool._put_conn(connection)

    def close(self) -> None:
        self._adapter.close()

    def _pool(self, key: Hashable, host: str, port: int) -> Any:
        with suppress(KeyError):
            return self._manager.pools[key]
        context = {**self._manager.connection_pool_kw, "scheme": "http", "host": host, "port": port}
        return self._manager.connection_from_pool_key(key, context)
