import pytest

from tests.support.servers import RedisServer


@pytest.fixture(scope="module")
def shared_redis():
    with RedisServer() as server:
        yield server


@pytest.fixture
def outside(project, shared_redis):
    """A project on an empty Redis. Its short lease shortens the quiet after a rebuild."""
    shared_redis.call("FLUSHALL")
    return project.configure(redis_url=shared_redis.url, lease_seconds=4)
