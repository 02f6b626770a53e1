"""How the Redis servers that hold the shards are set up."""

from dataclasses import dataclass
from typing import Any

from redis.exceptions import ResponseError

from everypage.frontier import keys
from everypage.frontier.shard import Memory, Shard


@dataclass(frozen=True)
class Server:
    run_id: str
    version: str
    memory: Memory
    machine_bytes: int  # 0: unknown
    appends: bool
    saves_fail: bool
    open_to_anyone: bool | None  # None: we may not ask


def describe_server(shard: Shard) -> Server:
    info = shard.client.info(**shard.on_own_node())
    statuses = (info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status"))
    return Server(
        run_id=str(info.get("run_id")),
        version=str(info["redis_version"]),
        memory=shard.memory(),
        machine_bytes=info.get("total_system_memory", 0),
        appends=bool(info.get("aof_enabled")),
        saves_fail="err" in statuses,
        open_to_anyone=_open_to_anyone(shard),
    )


def owner_of(client: Any) -> str | None:
    """The id of the database that this Redis belongs to. Unlike `adopt`, it claims nothing."""
    owner = client.hget(keys.OWNER, "database")
    return owner.decode() if owner else None


def _open_to_anyone(shard: Shard) -> bool | None:
    try:
        user = shard.client.acl_getuser("default", **shard.on_own_node())
    except ResponseError:
        return None
    return bool(user and user["enabled"] and "nopass" in user["flags"])
