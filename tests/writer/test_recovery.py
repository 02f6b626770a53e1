"""Crawls that lose Redis's data, a worker, the time or the disk, and still end whole."""

import os
import re
import resource
import shutil
import subprocess
from collections import Counter
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from everypage.export.export import exported_pages
from everypage.frontier import nodes
from everypage.ledger.jobs import choose_job
from everypage.monitor.status import job_status
from tests.support.holding import HeldPage
from tests.support.project import FAST, SHORT_LEASE, Project
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

BRANCH_PAGES = 30


def staged_site(site, stages):
    """Each stage's held page leads to a tree and to the next, so a test knows what is stored."""
    paths, gates = [], []
    for stage in range(stages):
        onwards = [f"/gate/{stage + 1}"] if stage + 1 < stages else []
        earlier = paths.copy()
        paths += [f"/gate/{stage}", *site.tree(BRANCH_PAGES, root=f"/{stage}/")]
        gates.append(HeldPage(site, f"/gate/{stage}", [f"/{stage}/", *onwards, *earlier]))
    return gates, paths


def pass_gate(project, gates, stage):
    """Returns when all of the stage is in SQL, and only the next gate is in flight."""
    gates[stage].wait_for_request()
    gates[stage].release()
    gates[stage + 1].wait_for_request()
    stored = (stage + 1) * (BRANCH_PAGES + 1)
    wait_until(lambda: job_status(project.services, 1).counts["success"] == stored, 90)


def pages_of(project):
    database = project.services.database
    return list(exported_pages(database, database.read(lambda sql: choose_job(sql, None))))


def assert_whole(project, site, paths):
    ends = Counter((page["url"], page["status"]) for page in pages_of(project))
    assert ends == Counter((site.url(path), "success") for path in paths)


def repeated(site):
    hits = Counter(visit.path for visit in site.visits if visit.path != "/robots.txt")
    return {path for path, count in hits.items() if count > 1}


def flush(redis, _):
    redis.call("FLUSHALL")


def restart_from_snapshot(redis, snapshot):
    redis.kill()
    shutil.copy(snapshot, redis.dir / "dump.rdb")
    redis.start()


def reload_snapshot(redis, snapshot):
    """The same server, so that its run_id gives nothing away."""
    shutil.copy(snapshot, redis.dir / "dump.rdb")
    redis.call("DEBUG", "RELOAD", "NOSAVE")


@pytest.mark.parametrize(
    ("lose_data", "database_url"),
    [(flush, "mysql"), (restart_from_snapshot, "sqlite"), (reload_snapshot, "sqlite")],
    indirect=["database_url"],
)
def test_a_crawl_outlives_redis_data_and_fetches_no_stored_page_again(
    project, site, database_url, lose_data
):
    gates, paths = staged_site(site, 3)
    with RedisServer("appendonly no", "enable-debug-command local") as redis:
        project.configure(redis_url=redis.url, database_url=database_url, **SHORT_LEASE)
        crawl = project.start("crawl", gates[0].url, *FAST)
        pass_gate(project, gates, 0)
        redis.call("SAVE")
        snapshot = shutil.copy(redis.dir / "dump.rdb", project.path)
        pass_gate(project, gates, 1)
        site.clear_log()
        lose_data(redis, snapshot)
        gates[2].release()
        project.finish(crawl)
        assert_whole(project, site, paths)
        # Until its writer looks, a reloaded server may repeat what was open in the snapshot.
        stages = 1 if lose_data is reload_snapshot else 2
        stored_before = paths[: stages * (BRANCH_PAGES + 1)]
        assert [path for path in stored_before if site.hits(path)] == []
        project.run("verify")


def test_a_page_that_kills_its_worker_ends_as_poison_and_its_neighbours_succeed(project, site):
    (project.path / "deadly.py").write_text(
        "import os, signal\n"
        "def parse(page):\n"
        "    if page.url.endswith('/page/5'):\n"
        "        os.kill(os.getpid(), signal.SIGKILL)\n"
        "    yield {'url': page.url}\n"
    )
    paths = site.tree(12, fanout=20, delay=0.2)
    (project.path / "job.toml").write_text(f'seeds = ["{site.url()}"]\nhook = "deadly:parse"\n')
    project.configure(**SHORT_LEASE).run("crawl", "job.toml", *FAST, timeout=220)
    ends = {page["url"]: page["reason"] for page in pages_of(project)}
    assert ends == {site.url(path): "poison" if path == "/page/5" else "ok" for path in paths}


@pytest.mark.parametrize("role", ["writer", "worker"])
def test_a_process_pointed_at_the_wrong_database_refuses_to_start(project, redis_server, role):
    project.configure(redis_url=redis_server.url).services.check_redis()
    before = redis_server.call("KEYS", "*")
    refused = project.run(role, "--dir", project.path / "another", status=1)
    assert "belongs to another database" in refused.stderr
    assert redis_server.call("KEYS", "*") == before


def test_workers_whose_clocks_are_an_hour_off_change_nothing(project, site, redis_server):
    project.configure(redis_url=redis_server.url)
    (project.path / "sitecustomize.py").write_text(
        "import os, time, time_machine\n"
        "time_machine.travel(time.time() + int(os.environ['SKEW'])).start()\n"
    )
    paths = site.tree(60, delay=0.15)
    for skew in (3600, -3600):
        env = {"PYTHONPATH": f"{project.path}:{project.env.get('PYTHONPATH', '')}"}
        project.start("worker", "--threads", 1, env=env | {"SKEW": str(skew)})

    def skews_in_hours():
        known = nodes.list_nodes(project.services.redis)
        return {round((node.details.clock_ms - node.beat_at_ms) / 3_600_000) for node in known}

    wait_until(lambda: skews_in_hours() == {1, -1}, 120)
    began = datetime.now(UTC) - timedelta(seconds=1)
    project.run("submit", site.url(), "--delay", 0.05, "--host-concurrency", 2)
    wait_until(lambda: job_status(project.services, 1).stored.finished_at, 120)
    assert_whole(project, site, paths)
    assert repeated(site) == set()
    assert site.smallest_gap() > 0.049
    pages = pages_of(project)
    assert len({page["worker"] for page in pages}) == 2
    times = [page["fetched_at"] for page in pages]
    times.append(job_status(project.services, 1).as_json()["finished_at"])
    assert all(began < datetime.fromisoformat(at) < datetime.now(UTC) for at in times)


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux's prlimit")
def test_a_database_that_cannot_grow_is_reported_and_loses_nothing(project, site):
    gates, paths = staged_site(site, 2)
    crawl = project.start("crawl", gates[0].url, *FAST, "--workers", 2)  # and a writer apart
    pass_gate(project, gates, 0)
    writer = psutil.Process(project.pid("writer"))
    usual = writer.rlimit(resource.RLIMIT_FSIZE)
    writer.rlimit(resource.RLIMIT_FSIZE, (4096, usual[1]))
    gates[1].release()
    wait_until(lambda: "disk space" in crawl.log.read_text(), 90, "the crawl to name the disk")
    writer.rlimit(resource.RLIMIT_FSIZE, usual)
    project.finish(crawl)
    assert_whole(project, site, paths)
    assert repeated(site) == set()


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk]
    if os.geteuid() != 0 or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("cannot mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_disk_that_is_full_for_redis_sql_and_logs_alike_loses_nothing(tmp_path, small_disk, site):
    gates, paths = staged_site(site, 2)
    with Project(tmp_path, dir=small_disk / "data", **SHORT_LEASE) as project:
        crawl = project.start("crawl", gates[0].url, *FAST)
        pass_gate(project, gates, 0)
        ballast = small_disk / "ballast"
        with pytest.raises(OSError, match="No space"):
            ballast.write_bytes(bytes(16 * 2**20))
        gates[1].release()
        progress_line = re.compile(r"^\s*(Waiting|Limited|Stopped).*Free some", re.MULTILINE)
        wait_until(lambda: progress_line.search(crawl.log.read_text()), 90, "the disk's mention")
        assert "Free some" in project.run("status").stdout
        ballast.unlink()
        project.finish(crawl)
        assert_whole(project, site, paths)
        assert repeated(site).isdisjoint(paths[: BRANCH_PAGES + 1])
