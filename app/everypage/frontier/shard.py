"""One shard of the frontier: runs its scripts, and reads its state.

Invariant: a shard's script knows which server runs it. Its text holds that server's run_id, and is
loaded only over the connection that gave the id. Redis neither saves nor replicates scripts, so
after a restart, a failover or a slot's move the answer is NOSCRIPT, and the id is asked for again.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any

from redis.exceptions import NoScriptError

from everypage.frontier.coalescing import Coalescer
from everypage.frontier.connection import RedisClient
from everypage.frontier.keys import shard_key
from everypage.frontier.scripts import script_sha, script_source
from everypage.model.errors import Unavailable

# A hosted service may copy scripts to a new server, and then only asking shows the change.
_ASK_SERVER_SECONDS = 2
# A larger call goes alone, so that no script holds Redis up for long.
_MAX_SHARED_BYTES = 64 * 1024


class Flag(StrEnum):
    CROWDED = "crowded"  # Redis is near its memory limit: new links go only to the ledger
    OUTBOX_LIMIT = "outbox_limit"  # bytes, where Redis's own limit calls for a lower one
    SQL_ERROR = "sql_trouble"  # how the database fails the writer
    WRITER_FAULT = "writer_fault"  # why else the writer cannot commit, such as a bug
    QUIET_UNTIL = "quiet_until"
    SERVER = "server"


@dataclass(frozen=True)
class ShardState:
    now_ms: int
    live: bool
    leases: int
    epoch: int
    sequence: int
    written: int
    outbox_bytes: int
    outbox_full: bool
    outbox_limit: int
    crowded: bool
    quiet_until_ms: int
    seal: str | None
    sql_error: str | None
    writer_fault: str | None


@dataclass(frozen=True)
class Memory:
    """Of the server that holds a shard."""

    used_bytes: int
    limit_bytes: int  # 0: none
    policy: str

    @property
    def share(self) -> float:
        return self.used_bytes / self.limit_bytes if self.limit_bytes else 0


def _run_id(info: dict[str, Any]) -> str:
    if not info.get("run_id"):
        raise Unavailable("This Redis gives no run_id in INFO, so its restarts would go unseen.")
    return str(info["run_id"])


def join(parts: Iterable[bytes]) -> bytes:
    """Each after its length."""
    return b"".join([len(part).to_bytes(4) + part for part in parts])


class Shard:
    def __init__(self, client: RedisClient, number: int) -> None:
        self.client: Any = client
        self.number = number
        self._declared = (self.key("meta"), self.key("absent"))
        self._server = ""
        self._coalescers: dict[str, Coalescer[bytes, Any]] = {}
        self._ask_server_at = 0.0

    def key(self, name: str, **parts: object) -> str:
        return shard_key(self.number, name, **parts)

    def run(self, script: str, *arguments: Any) -> Any:
        """`script` is a path under frontier/lua."""
        script = f"frontier/{script}"
        if (now := time.monotonic()) >= self._ask_server_at:
            self._ask_server_at = now + _ASK_SERVER_SECONDS
            self._server = _run_id(self.client.info("server", **self.on_own_node()))
        command, rest = self.client.execute_command, (2, *self._declared, *arguments)
        try:
            return command("EVALSHA", script_sha(script, self._server), *rest)
        except NoScriptError:
            return command("EVALSHA", self._load(script), *rest)

    def run_together(self, script: str, *arguments: bytes, company: int = 1) -> Any:
        """As `run`, for a script that serves several threads in one call: see together.lua."""
        packed = join(arguments)
        if len(packed) > _MAX_SHARED_BYTES:
            return Coalescer(partial(self._run_for_all, script)).ask(packed)
        if not (coalescer := self._coalescers.get(script)):
            coalescer = self._coalescers[script] = Coalescer(partial(self._run_for_all, script))
        return coalescer.ask(packed, company)

    def _run_for_all(self, script: str, callers: list[bytes]) -> Any:
        return self.run(script, *callers)

    def _load(self, script: str) -> str:
        node = self.on_own_node().get("target_nodes")
        client = self.client.get_redis_connection(node) if node else self.client
        with client.client() as one_connection:
            self._server = server = _run_id(one_connection.info("server"))
            one_connection.script_load(script_source(script, server))
        return script_sha(script, server)

    def state(self) -> ShardState:
        now_ms, live, leases, flat = self.run("inspect/shard")
        meta = {k.decode(): v.decode() for k, v in zip(flat[::2], flat[1::2], strict=True)}
        return ShardState(
            now_ms=now_ms,
            live=bool(live),
            leases=leases,
            epoch=int(meta.get("epoch", 0)),
            sequence=int(meta.get("sequence", 0)),
            written=int(meta.get("written", 0)),
            outbox_bytes=int(meta.get("appended_bytes", 0)) - int(meta.get("written_bytes", 0)),
            outbox_full="outbox_full" in meta,
            outbox_limit=int(meta.get(Flag.OUTBOX_LIMIT, 0)),
            crowded=Flag.CROWDED in meta,
            quiet_until_ms=int(meta.get("quiet_until", 0)),
            seal=meta.get("seal"),
            sql_error=meta.get(Flag.SQL_ERROR),
            writer_fault=meta.get(Flag.WRITER_FAULT),
        )

    def set_flag(self, flag: Flag, value: str | None) -> None:
        self.run("admin/set_flag", flag.value, value or "")

    def memory(self) -> Memory:
        memory = self.client.info("memory", **self.on_own_node())
        return Memory(memory["used_memory"], memory["maxmemory"], memory["maxmemory_policy"])

    def scan(self, prefix: str, count: int) -> Iterator[list[bytes]]:
        """The keys with this prefix, in at least one batch. A batch may be empty."""
        cursor = None
        while cursor != 0:
            cursor, keys = self.client.scan(cursor or 0, f"{prefix}*", count, **self.on_own_node())
            if isinstance(cursor, dict):  # a Cluster client answers by node
                (cursor,) = cursor.values()
            yield keys

    def on_own_node(self) -> dict[str, Any]:
        """Arguments that send a command without keys to this shard's server."""
        find_node = getattr(self.client, "get_node_from_key", None)
        return {"target_nodes": find_node(self._declared[0])} if find_node else {}
