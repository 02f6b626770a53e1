"""Fixtures for real servers. A server that cannot be had fails its tests; it never skips them."""

import os
import signal

import pytest

from everypage.local.site import Site
from tests.support.project import Project
from tests.support.redis_servers import redis_binary
from tests.support.servers import MySqlServer, RedisServer


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # A developer's own settings must not point the tests at real services.
    for name in list(os.environ):
        if name.startswith("EVERYPAGE_") and not name.startswith(
            ("EVERYPAGE_TEST_", "EVERYPAGE_CONDA_")
        ):
            del os.environ[name]


@pytest.fixture(scope="session", autouse=True)
def _embedded_valkey(tmp_path_factory):
    """With EVERYPAGE_TEST_REDIS=valkey, the embedded stack finds Valkey as its redis-server."""
    if os.environ.get("EVERYPAGE_TEST_REDIS") == "valkey":
        directory = tmp_path_factory.mktemp("valkey")
        (directory / "redis-server").symlink_to(redis_binary())
        os.environ["PATH"] = f"{directory}:{os.environ['PATH']}"


@pytest.fixture
def redis_server():
    """An empty Redis of the test's own."""
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="session")
def mysql_server():
    """Shared by the tests of one process; `new_database()` starts it if one left it stopped."""
    with MySqlServer() as server:
        yield server


@pytest.fixture(params=["sqlite", "mysql"])
def database_url(request):
    """A value for `Settings.database_url`: None for SQLite, then an empty MySQL database."""
    if request.param == "sqlite":
        return None
    return request.getfixturevalue("mysql_server").new_database()


@pytest.fixture
def project(tmp_path):
    with Project(tmp_path) as project:
        yield project


@pytest.fixture
def site():
    with Site() as site:
        yield site
