"""A sound crawl passes the audit in whatever state it is caught."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from everypage.audit import redis_state
from everypage.audit.verify import verify
from everypage.frontier import frontier
from everypage.job import control
from everypage.job.job_file import JobSpec
from everypage.ledger import jobs
from everypage.model.host import HostNote
from everypage.recrawls.passes import recrawl
from everypage.services import TRANSIENT_ERRORS
from everypage.writer import shard_writer
from tests.support.project import FAST, SHORT_LEASE
from tests.support.redis_servers import ClusterSet
from tests.support.scene import Scene, key, url
from tests.support.waiting import wait_until


def churn(scene):
    """To the end, with URLs going back to their queues and into back-offs all the time."""
    chance = random.Random(1)

    def step():
        for claim in scene.claim(8):
            shard, back_off_ms = scene.services.shards[claim.shard], chance.choice([None, 1, 30])
            if chance.random() < 0.5:
                entry = claim.packed_request
                frontier.put_back(shard, claim.token, entry, HostNote(), back_off_ms=back_off_ms)
            else:
                scene.finish(claim)
        return scene.stored.finished_at

    with scene.writing():
        wait_until(step, timeout=150, interval=0.002)


def audit_throughout(scene):
    with ThreadPoolExecutor(1) as pool:
        crawl = pool.submit(churn, scene)
        while not crawl.done():
            assert scene.verify().problems == []
        crawl.result()
    last = scene.verify(deep=True)
    assert (last.problems, last.urls) == ([], scene.pages)


def assert_damage_is_seen(scene):
    scene.sql("DELETE FROM everypage_urls WHERE url = :url", url=url(7))
    scene.services.shard_for(url(9)).client.hset(
        scene.services.shard_for(url(9)).key("status", run=scene.stored.run.key), key(9), "failed"
    )
    found = {(problem.kind, problem.url) for problem in scene.verify().problems}
    assert {("missing_row", url(7)), ("status_mismatch", url(9))} <= found
    assert scene.repair().ok
    assert scene.crawl_to_the_end() == [url(7)]
    assert scene.verify().ok


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        pytest.param({}, {}, id="plain"),
        pytest.param({"bloom_capacity": 16}, {"dedupe": "bloom"}, id="bloom"),
        pytest.param({"max_waiting_urls": 20}, {}, id="backlog"),
        pytest.param({"shards": 3}, {"polite_by": "domain"}, id="shards"),
    ],
)
def test_a_moving_crawl_raises_no_alarm(outside, monkeypatch, settings, options):
    monkeypatch.setattr(redis_state, "_STEP", 7)  # so that queues move between their parts
    scene = Scene(outside.configure(**settings).services, pages=200, **options)
    audit_throughout(scene)
    assert_damage_is_seen(scene)


def test_a_crowded_redis_that_forgets_finished_urls_raises_no_alarm(outside, monkeypatch):
    monkeypatch.setattr(shard_writer, "watch_memory", lambda _: True)
    scene = Scene(outside.services, pages=100)
    audit_throughout(scene)
    assert scene.shard.client.scard(scene.redis_key("seen")) < 100


def test_the_audit_works_on_redis_cluster_and_mysql(project, mysql_server):
    with ClusterSet(replicas=False) as cluster:
        project.configure(redis_url=cluster.url, database_url=mysql_server.new_database(), shards=3)
        scene = Scene(project.services, pages=100)
        audit_throughout(scene)
        assert_damage_is_seen(scene)


def test_events_that_no_writer_has_taken_raise_no_alarm(outside):
    scene = Scene(outside.services)
    with scene.writing():
        scene.crawl(1)
    scene.crawl(12)
    scene.claim(3)
    report = scene.verify()
    assert (report.problems, report.notes, report.urls) == ([], [], 6)


def test_what_redis_has_yet_to_load_is_a_note_and_no_problem(outside, shared_redis):
    scene = Scene(outside.services, seeds=range(10))
    note = ["Redis's shard 0 is yet to be loaded from SQL, so it was not compared."]
    assert (scene.verify().problems, scene.verify().notes) == ([], note)
    with scene.writing():
        scene.crawl(5)
    shared_redis.call("FLUSHALL")
    assert (scene.verify().problems, scene.verify().notes) == ([], note)


def test_seeds_not_yet_admitted_or_left_out_by_a_limit_are_not_missing(outside):
    scene = Scene(outside.services, seeds=range(10), max_pages=6)
    assert (scene.verify().problems, scene.verify().cut_short_by) == ([], ["max_pages"])
    scene.sql("DELETE FROM everypage_urls WHERE url = :url", url=url(3))
    assert [problem.url for problem in scene.verify().problems] == [url(3), None]
    scene.sql("UPDATE everypage_passes SET next_seed_part = 0, open_urls = 5")
    assert scene.verify().ok


def test_pausing_cancelling_and_cleaning_up_raise_no_alarm(outside):
    scene = Scene(outside.services)
    with scene.writing():
        scene.crawl(8)
    for operate in (control.pause, control.resume, control.cancel, control.resume):
        operate(scene.services, scene.stored.run.job_id)
        assert scene.verify().problems == []
    audit_throughout(scene)
    frontier.mark_stale(scene.shard, scene.stored.run)
    with scene.writing():
        wait_until(lambda: not frontier.list_runs(scene.shard))
    assert (scene.verify().problems, scene.verify().notes) == ([], [])


def test_bodies_that_were_never_kept_are_not_missing(outside):
    scene = Scene(outside.services, pages=6, body=False)
    scene.crawl_to_the_end()
    assert scene.verify(deep=True).ok
    scene.submit(body=True)
    assert scene.verify(deep=True).ok


def test_a_later_pass_raises_no_alarm(outside):
    scene = Scene(outside.services)
    scene.crawl_to_the_end()
    recrawl(scene.services, JobSpec(scene.stored.job), on_bad_line=None)
    audit_throughout(scene)
    assert scene.verify().pass_number == 2


def test_a_real_crawl_with_kills_raises_no_alarm(project, site, database_url):
    project.configure(database_url=database_url, **SHORT_LEASE)
    site.tree(400, delay=0.02)
    crawl = project.start("crawl", site.url(), *FAST, "--workers", 2)
    wait_until(lambda: site.visits, timeout=90)
    (stored,) = project.services.database.read(jobs.all_jobs)
    kills = {50: "worker-1", 150: "writer", 250: "redis"}
    while len(site.visits) < 380:
        assert crawl.poll() is None
        report = wait_until(lambda: verify(project.services, stored), ignoring=TRANSIENT_ERRORS)
        assert report.problems == []
        if kills and len(site.visits) > min(kills):
            project.kill(kills.pop(min(kills)))
        time.sleep(0.1)  # leaves the machine to the crawl
    assert "Audit passed: nothing lost, nothing doubled. Checked 400 URLs" in project.finish(crawl)
