"""kill -9 at the worst moments: every page still has exactly one row."""

from collections import Counter

from everypage.local.site import Reply
from tests.support.crash_points import CrashPoints
from tests.support.holding import HeldPage
from tests.support.project import FAST, SHORT_LEASE
from tests.support.waiting import wait_until

IN_FLIGHT = 8  # FAST's --host-concurrency


def assert_one_row_each(project, site, paths):
    pages = project.pages()
    assert pages.keys() == set(map(site.url, paths))
    assert {page["status"] for page in pages.values()} == {"success"}
    audit = project.json("verify")
    assert (audit["ok"], audit["urls"]) == (True, len(paths))


def repeats(site):
    pages = Counter(visit.path for visit in site.visits if visit.path != "/robots.txt")
    return pages.total() - len(pages)


def slow_down(site, paths, is_slow):
    """While `is_slow()`, the crawl creeps, so that it cannot end before the test has acted."""
    for path in paths[100:]:  # the leaves of the tree
        site.route(path, lambda _: Reply(body="leaf", delay=1 if is_slow() else 0))


def holder_of(project, url):
    """A lease names its worker, whose name holds its process id."""
    shard = project.services.shard_for(url)
    (lease,) = (each for each in shard.client.hvals(shard.key("leases")) if url.encode() in each)
    worker = lease.split()[1].decode()
    return next(role for role in ("worker-1", "worker-2") if f"-{project.pid(role)}-" in worker)


def test_a_killed_workers_url_runs_again_without_waiting_for_its_lease(project, site):
    project.configure(lease_seconds=3600)  # so only the supervisor's word can bring it back
    paths = site.tree(1000)
    held = HeldPage(site, paths[500])
    crawl = project.start("crawl", site.url(), *FAST, "--workers", 2)
    held.wait_for_request()
    project.kill(holder_of(project, held.url))
    held.release()
    project.finish(crawl)

    assert sum(visit.path == held.path for visit in site.visits) == 2
    assert repeats(site) <= IN_FLIGHT
    assert_one_row_each(project, site, paths)


def test_deaths_after_parsing_and_around_the_commit_lose_and_double_nothing(project, site):
    project.configure(**SHORT_LEASE)
    paths, points = site.tree(1000), CrashPoints(project.path)
    slow_down(site, paths, lambda: not points.reached("after the commit"))
    # With two workers, the writer is a process of its own.
    crawl = project.start("crawl", site.url(), *FAST, "--workers", 2, env=points.env)
    wait_until(lambda: len(site.visits) > 30, 90)
    for point in ("after parsing", "before the commit", "after the commit"):
        points.arm(point)
        wait_until(lambda point=point: points.reached(point), 90, point)
    project.finish(crawl)

    # The worker's pages are asked for again. The writer's deaths cost no request.
    assert 1 <= repeats(site) <= IN_FLIGHT
    assert_one_row_each(project, site, paths)


def test_killing_everything_twice_redis_included_loses_and_doubles_nothing(project, site):
    project.configure(**SHORT_LEASE)
    paths = site.tree(1000)
    for held in (HeldPage(site, paths[300]), HeldPage(site, paths[900])):
        project.start("crawl", site.url(), *FAST)
        held.wait_for_request()
        assert project.pid("redis")
        project.kill_everything()
        committed = {url for url, page in project.pages().items() if page["status"] == "success"}
        held.release()
        site.clear_log()
    # Redis may lose its last writes. Make sure that it has, in the middle of a command.
    log = max((project.path / "data").rglob("*.incr.aof"), key=lambda path: path.stat().st_mtime)
    log.write_bytes(log.read_bytes()[: log.stat().st_size * 2 // 3])
    project.run("crawl", site.url(), *FAST)

    assert committed
    assert not committed & {site.url(visit.path) for visit in site.visits}
    assert_one_row_each(project, site, paths)
