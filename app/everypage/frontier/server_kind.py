"""Whether a URL for one server really leads to one. Otherwise it answers, but cannot work."""

from redis import Redis

from everypage.frontier.connection import RedisClient
from everypage.model.settings import Settings


def misaddressed(settings: Settings, client: RedisClient) -> tuple[str, str] | None:
    """What the server is instead, and the fix."""
    if not settings.frontier_url.startswith(("redis:", "rediss:", "unix:")):
        return None
    assert isinstance(client, Redis)
    info = client.info()
    mode = info.get("redis_mode") or info.get("server_mode")  # the second is Valkey's
    if mode == "sentinel":
        return "a Sentinel", "Write EVERYPAGE_REDIS_URL as sentinel://HOST:PORT/MASTER."
    if mode == "cluster":
        return "a node of a Cluster", "Write EVERYPAGE_REDIS_URL as redis+cluster://HOST:PORT."
    if info.get("role") == "slave":
        return "a replica", "Point EVERYPAGE_REDIS_URL at its master."
    return None
