"""What sites see of several jobs, limits and outages."""

import time
from contextlib import ExitStack
from email.utils import formatdate
from itertools import pairwise

import pytest

from everypage.job import control
from everypage.local.site import Reply, Site
from everypage.local.site.visit import smallest_gap
from everypage.politeness.host_records import host_lines, host_records
from everypage.worker.cluster import Cluster
from tests.support.inline_worker import inline_crawler
from tests.support.throttling import sliding_window
from tests.support.waiting import wait_until


@pytest.fixture
def crawler(tmp_path, redis_server):
    with inline_crawler(tmp_path, redis_server.url) as crawler:
        yield crawler


@pytest.fixture
def sites():
    with ExitStack() as stack:
        yield lambda number: [stack.enter_context(Site()) for _ in range(number)]


def record_of(crawler, site):
    return next(
        each for each in host_records(crawler.services) if each.host.endswith(f":{site.port}")
    )


def test_site_that_allows_ten_a_second_is_crawled_whole_with_few_429s(project, site):
    allows = sliding_window(10)
    site.page("/", [f"/{number}" for number in range(200)])
    site.fallback = lambda visit: Reply(body="ok") if allows(visit.started) else Reply(429)

    project.run("crawl", site.url(), "--delay", 0, "--workers", 4, "--threads", 2, timeout=220)

    assert [page["status"] for page in project.pages().values()] == ["success"] * 201
    assert sum(visit.status == 429 for visit in site.visits) < 0.1 * len(site.visits)
    [_, line] = project.run("status", "--hosts").stdout.splitlines()
    assert line.split()[:2] == [f"127.0.0.1:{site.port}", str(len(site.visits))]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_the_whole_host(crawler, site, as_date):
    def busy_once(visit):
        now = time.time() - 86_400  # the site's clock is a day out
        as_seconds = {"Retry-After": "2"}
        dated = {
            "Retry-After": formatdate(now + 2, usegmt=True),
            "Date": formatdate(now, usegmt=True),
        }
        return Reply(503, headers=dated if as_date else as_seconds) if visit.hit == 1 else Reply()

    site.tree(5)
    site.route("/page/1", busy_once)
    rows = crawler.crawl("held", site.url())
    [gap] = [b.started - a.started for a, b in pairwise(site.visits) if a.status == 503]
    assert gap >= 2
    assert {row.status for row in rows.values()} == {"success"}


def test_host_that_is_down_is_probed_and_its_queue_keeps_its_retries(crawler, site):
    site.page("/", [f"/{number}" for number in range(60)])
    site.route("/robots.txt", Reply(404))
    site.fallback = Reply(502)
    stored = crawler.submit("outage", site.url(), retries=1)
    wait_until(lambda: len(site.visits) >= 2 + 8 + 2, 60)  # robots.txt and the seed, then probes
    record = record_of(crawler, site)
    asked, site.fallback = len(site.visits), Reply(body="back")

    assert (record.down, record.reason) == (True, "down: http_error HTTP 502")
    assert asked < 30
    assert [row.status for row in crawler.finish(stored).values()] == ["success"] * 61


def test_total_rate_holds_across_hosts_with_few_put_backs(crawler, sites):
    hosts = sites(8)
    for site in hosts:
        site.tree(4)
    began = time.monotonic()
    crawler.crawl("rated", *(site.url() for site in hosts), rate=10, host_concurrency=4)
    starts = sorted(visit.started for site in hosts for visit in site.visits)
    assert len(starts) == 40
    assert all(at - began >= number / 10 for number, at in enumerate(starts))
    assert starts[-1] - starts[0] >= 3
    assert sum(each.reason == "rate" for each in crawler.outcomes) < 20


def test_record_counts_only_requests_that_were_sent(crawler, sites):
    sparse, crowded = sites(2)
    sparse.route("/robots.txt", Reply(body="User-agent: *\nDisallow: /no", delay=0.3))
    sparse.page("/", [f"/no/{number}" for number in range(50)])
    crowded.tree(12, delay=0.5)
    rules = {f"127.0.0.1:{crowded.port}": {"host_concurrency": 3}}

    crawler.crawl("record", sparse.url(), crowded.url(), host_concurrency=8, hosts=rules)

    record = record_of(crawler, sparse)
    assert (record.requests, record.most_at_once) == (2, 1)
    assert record.smallest_gap_ms >= 300
    record = record_of(crawler, crowded)
    assert (record.requests, record.most_at_once) == (13, crowded.most_at_once()) == (13, 3)
    assert len(list(host_lines(host_records(crawler.services)))) == 3


def test_a_thread_that_hears_late_of_its_turn_takes_another(crawler, site, monkeypatch):
    pace, starved = Cluster.pace, []

    def pace_and_starve(cluster, lease, url, crawl_delay_ms):
        wait_ms = pace(cluster, lease, url, crawl_delay_ms)
        if not (wait_ms or starved or url.endswith("robots.txt")):
            starved.append(url)
            wait_until(lambda: len(site.visits) == 2, interval=0.005)  # the other was let go
        return wait_ms

    monkeypatch.setattr(Cluster, "pace", pace_and_starve)
    crawler.crawl("late", site.page("/a"), site.page("/b"), delay=0.5, host_concurrency=2)
    assert [site.url(visit.path) for visit in site.visits[2:]] == starved
    assert site.smallest_gap() >= 0.5


def test_stricter_job_wins_only_while_it_has_work_on_the_host(crawler, site):
    site.fallback = Reply(body="ok")
    strict = crawler.submit("strict", *(site.url(f"/s/{n}") for n in range(1000)), delay=0.2)
    wait_until(lambda: len(site.visits) > 1)
    eager = crawler.submit("eager", *(site.url(f"/e/{n}") for n in range(60)), host_concurrency=8)
    wait_until(lambda: sum(visit.path.startswith("/e/") for visit in site.visits) >= 4)
    assert smallest_gap(site.visits.copy()) >= 0.2
    assert record_of(crawler, site).smallest_gap_ms >= 200

    control.cancel(crawler.services, strict.run.job_id)
    crawler.finish(eager)
    assert record_of(crawler, site).delay_ms == 0


def test_hosts_of_one_domain_share_a_delay_when_the_job_says_so(crawler, sites):
    hosts = sites(3)
    crawler.crawl("domain", *(site.page("/") for site in hosts), delay=0.2, polite_by="domain")
    visits = [visit for site in hosts for visit in site.visits]
    assert len(visits) == 6
    assert smallest_gap(visits) >= 0.2


def test_jobs_share_the_workers_by_priority(tmp_path, redis_server, sites):
    hosts = sites(2)
    with inline_crawler(tmp_path, redis_server.url, threads=2) as crawler:
        for site, priority in zip(hosts, (1, 3), strict=True):
            site.fallback = Reply(body="ok", delay=0.02)
            seeds = (site.url(f"/{number}") for number in range(3000))
            crawler.submit(f"p{priority}", *seeds, job_priority=priority, host_concurrency=8)
        wait_until(lambda: all(len(site.visits) > 10 for site in hosts), 90)
        since = time.monotonic()
        wait_until(lambda: sum(v.started > since for site in hosts for v in site.visits) >= 120, 90)
    low, high = (sum(visit.started > since for visit in site.visits) for site in hosts)
    assert 2.5 <= high / low <= 3.6
