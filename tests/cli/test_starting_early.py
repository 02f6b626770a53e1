"""A role waits for a service that is not up yet, and fails at once on one that refuses it."""

import pytest

from everypage.frontier.nodes import list_nodes
from everypage.services import TRANSIENT_ERRORS, Services
from everypage.startup import is_away
from tests.support.redis_servers import USER
from tests.support.servers import ClusterSet, RedisServer, SentinelSet, free_port
from tests.support.waiting import wait_until

ROLES = ("worker", "writer", "scheduler")


def wait_for_line(roles, words):
    def said():
        assert [role.poll() for role in roles] == [None] * len(roles)
        return all(words in role.log.read_text() for role in roles)

    wait_until(said, 120, words)


def would_wait(project, **settings):
    with (
        pytest.raises(TRANSIENT_ERRORS) as raised,
        Services(project.configure(**settings).settings) as s,
    ):
        s.check_redis()
    return is_away(raised.value)


def test_roles_wait_for_sql_and_redis_and_then_crawl(project, site, redis_server, mysql_server):
    project.configure(redis_url=redis_server.url, database_url=mysql_server.new_database())
    redis_server.stop()
    mysql_server.stop()
    roles = [project.start(role) for role in ROLES]
    wait_for_line(roles, "Waiting to start. The database at")
    mysql_server.start()
    wait_for_line(roles, "Waiting to start. Redis at")
    redis_server.start()
    project.run("submit", site.page("/", title="Late"), "--delay", 0)
    wait_until(lambda: [page.get("title") for page in project.export()] == ["Late"], 120)
    for role in roles:
        role.terminate()
        assert "sql-secret" not in project.finish(role)


def test_a_waiting_role_stops_cleanly(project):
    project.configure(redis_url=f"redis://127.0.0.1:{free_port()}/0")
    roles = [project.start(role) for role in ROLES]
    wait_for_line(roles, "Waiting to start")
    for role in roles:
        role.terminate()
        assert "Traceback" not in project.finish(role)


@pytest.mark.parametrize(
    ("role", "setting"), [*((role, "redis_url") for role in ROLES), ("worker", "broker_url")]
)
def test_a_wrong_password_ends_a_role_at_once(project, redis_server, role, setting):
    project.configure(redis_url=redis_server.url)
    project.configure(**{setting: redis_server.url.replace("//", "//nobody:hunter2@")})
    said = project.run(role, status=1).stderr
    assert "invalid username-password" in said
    assert "Waiting" not in said
    assert "hunter2" not in said


@pytest.mark.parametrize("kind", [RedisServer, SentinelSet, ClusterSet])
def test_only_a_redis_that_is_away_is_waited_for(project, kind):
    with kind(secure=True, **({"replicas": False} if kind is ClusterSet else {})) as redis:
        url = redis.url
        mistakes = [url.replace(f"//{USER}", "//other")]
        mistakes.append(url.replace(f"ssl_ca_certs={redis.certificate}", "ssl_cert_reqs=required"))
        if kind is SentinelSet:
            mistakes.append(url.replace(f"sentinel_username={USER}", "sentinel_username=other"))
        assert [each for each in mistakes if would_wait(project, redis_url=each)] == []
    project.configure(redis_url=url.partition("?")[0])
    assert would_wait(project)


def test_a_wrong_sql_login_or_database_is_not_waited_for(project, mysql_server):
    url = mysql_server.new_database()
    for mistake in (url.replace("sql-secret", "wrong"), url + "_absent"):
        assert not would_wait(project, database_url=mistake)


def test_a_worker_waits_again_if_redis_leaves_before_its_first_heartbeat(project, redis_server):
    (project.path / "sitecustomize.py").write_text(
        "from redis import BusyLoadingError\n"
        "from everypage.worker.heartbeat import Heartbeat\n"
        "beat = Heartbeat.beat\n"
        "def fail_once(self):\n"
        "    Heartbeat.beat = beat\n"
        "    raise BusyLoadingError('Redis is loading')\n"
        "Heartbeat.beat = fail_once\n"
    )
    project.configure(redis_url=redis_server.url)
    worker = project.start("worker", env={"PYTHONPATH": str(project.path)})
    wait_for_line([worker], "Waiting to start")
    wait_until(lambda: list_nodes(project.services.redis), 120)
    assert worker.poll() is None
