"""The Lua transitions, on a real Redis."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from everypage.frontier import epochs
from everypage.frontier.frontier import (
    LeaseLost,
    acknowledge,
    count_open,
    mark_sent,
    offer,
    pace,
    put_back,
    reap,
    record_robots,
    record_robots_failure,
    renew,
    update_run,
)
from everypage.model.host import HostNote
from everypage.model.job import Job, StoredJob
from everypage.model.request import CrawlRequest
from everypage.model.result import Stall
from everypage.politeness.host_records import latest_hosts
from everypage.settings import Settings
from tests.support.frontier import HOUR_MS, WORKER, WRITER, Frontier

A, B = "http://a.test", "http://b.test"

# What the holder of a lease may do.
WITH_A_TOKEN = {
    "finish": lambda f, claim: f.finish(claim, f"{A}/link"),
    "put back": lambda f, claim: f.put_back(claim),
    "back off": lambda f, claim: f.put_back(claim, back_off_ms=HOUR_MS),
    "record robots": lambda f, claim: record_robots(f.shard, claim.token, b"", 0),
    "record a robots failure": lambda f, claim: record_robots_failure(
        f.shard, claim.token, "timeout", 1000, answered=False
    ),
}
WITHOUT_A_TOKEN = {
    "load": lambda f, claim: f.load(claim.run, f"{A}/new", claim.request.url),
    "offer": lambda f, claim: offer(f.shard, claim.run, f.pack(claim.run, f"{A}/new")),
    "reap": lambda f, claim: (f.expire(claim), reap(f.shard)),
    "open an epoch": lambda f, _: epochs.open_epoch(f.shard, WRITER, 2, 1000, {"a.test": 5}),
}


@pytest.fixture
def frontier(redis_server):
    with redis_server.client() as client:
        frontier = Frontier(client)
        frontier.know_robots(A, B)
        yield frontier


@pytest.fixture
def claim(frontier):
    frontier.load(frontier.add_job(), f"{A}/")
    return frontier.claim()[0]


def urls(claimed):
    return [claim.request.url for claim in claimed]


@pytest.mark.parametrize("name", WITH_A_TOKEN | WITHOUT_A_TOKEN)
def test_a_transition_made_twice_changes_nothing_the_second_time(frontier, claim, name):
    transition, before = (WITH_A_TOKEN | WITHOUT_A_TOKEN)[name], frontier.snapshot()
    transition(frontier, claim)
    once = frontier.snapshot()
    with suppress(LeaseLost):
        transition(frontier, claim)

    assert before != once == frontier.snapshot()


@pytest.mark.parametrize("cause", ["reaped and claimed again", "halted", "restarted"])
def test_a_stale_token_changes_nothing(frontier, claim, redis_server, cause):
    if cause == "halted":
        epochs.halt(frontier.shard)
    elif cause == "restarted":
        redis_server.restart()
        frontier.client.connection_pool.disconnect()
    else:
        frontier.expire(claim)
        assert reap(frontier.shard) == 1
        assert urls(frontier.claim()) == [claim.request.url]
    before = frontier.snapshot()

    for transition in (*WITH_A_TOKEN.values(), lambda f, c: pace(f.shard, c.token, 0)):
        with pytest.raises(LeaseLost):
            transition(frontier, claim)
    assert renew(frontier.shard, [claim.token], HOUR_MS) == {claim.token}
    assert frontier.snapshot() == before


def test_a_restarted_redis_grants_nothing_until_it_is_reconciled(frontier, redis_server):
    run = frontier.add_job()
    frontier.load(run, f"{A}/")
    redis_server.restart()
    frontier.client.connection_pool.disconnect()

    assert list(frontier.statuses(run).values()) == ["waiting"]
    assert frontier.claim() == []


def test_finishing_admits_each_new_link_once_and_records_it_with_the_page(frontier, claim):
    assert frontier.finish(claim, f"{A}/", f"{A}/new", f"{A}/new", f"{B}/") == "kqkq"

    (event,) = frontier.events()
    assert event.data.request == claim.request
    assert [request.url for request in event.queued] == [f"{A}/new", f"{B}/"]
    assert sorted(urls(frontier.claim())) == [f"{A}/new", f"{B}/"]


def test_a_renewed_lease_is_kept_and_an_expired_one_counts_as_a_stall(frontier, claim):
    frontier.expire(claim)
    assert renew(frontier.shard, [claim.token], HOUR_MS) == set()
    assert reap(frontier.shard) == 0

    frontier.expire(claim)
    assert reap(frontier.shard) == 1
    (again,) = frontier.claim()
    assert (again.stalls, again.request.state.failures) == (1, 0)
    assert [event.data for event in frontier.events()] == [Stall(claim.request.key, "worker")]


def test_a_url_in_back_off_waits_without_holding_up_its_host(frontier, claim):
    frontier.put_back(claim, back_off_ms=HOUR_MS)
    frontier.load(claim.run, f"{A}/other")
    assert urls(frontier.claim()) == [f"{A}/other"]

    frontier.end_back_offs()
    assert urls(frontier.claim()) == [claim.request.url]


def test_claims_go_by_priority_then_depth_then_arrival(frontier):
    ranks = [(5, 9), (0, 1), (0, 1), (0, 2), (-1, 0)]
    requests = [
        CrawlRequest(f"{A}/{n}", depth, priority) for n, (priority, depth) in enumerate(ranks)
    ]
    frontier.load(frontier.add_job(), *(requests[n] for n in (4, 3, 1, 2, 0)))

    assert [claim.request for claim in frontier.claim()] == requests


def test_the_strictest_jobs_concurrency_holds_for_all_jobs_on_a_host(frontier):
    for concurrency in (2, 8):
        run = frontier.add_job(host_concurrency=concurrency)
        frontier.load(run, *(f"{A}/{number}" for number in range(9)))
    frontier.load(run, *(f"{B}/{number}" for number in range(9)))

    on_a = [claim for claim in frontier.claim() if claim.request.url.startswith(A)]
    assert len(on_a) == 2
    assert frontier.shard.state().leases == 2 + 8
    frontier.finish(on_a[0])
    assert [url[: len(A)] for url in urls(frontier.claim())] == [A]


def test_the_strictest_jobs_delay_holds_for_all_jobs_on_a_host(frontier):
    for delay in (0, 3600):
        frontier.load(frontier.add_job(delay=delay), f"{A}/1", f"{A}/2")

    (claim,) = frontier.claim()
    assert pace(frontier.shard, claim.token, 0) == 0
    mark_sent(frontier.shard, claim.token)
    assert pace(frontier.shard, claim.token, 0) > HOUR_MS / 2
    frontier.finish(claim, note=HostNote(sent=True))
    assert frontier.claim() == []


def test_one_jobs_retry_after_holds_back_another_job(frontier, claim):
    frontier.finish(claim, note=HostNote(sent=True, hold_ms=HOUR_MS))
    frontier.load(frontier.add_job(), f"{A}/", f"{B}/")

    assert urls(frontier.claim()) == [f"{B}/"]


def test_one_claim_fetches_robots_txt_while_its_origin_waits(frontier):
    frontier.load(frontier.add_job(), "http://new.test/1", "http://new.test/2")

    (scout,) = frontier.claim()
    assert scout.robots_version == 0
    record_robots(frontier.shard, scout.token, b"User-agent: *", 0)
    frontier.put_back(scout)
    assert [bool(claim.robots_version) for claim in frontier.claim()] == [True, True]


def test_claims_pause_while_the_outbox_is_full(frontier, claim):
    strict = replace(WORKER, max_outbox_bytes=1)
    frontier.finish(claim, f"{A}/next")
    assert frontier.claim(by=strict) == []

    (event,) = frontier.events()
    for _ in range(2):
        acknowledge(frontier.shard, 1, event)
    assert (frontier.events(), frontier.shard.state().outbox_bytes) == ([], 0)
    assert urls(frontier.claim(by=strict)) == [f"{A}/next"]


def test_a_rebuild_does_not_shorten_a_retry_after_that_redis_still_has(frontier, claim):
    frontier.finish(claim, note=HostNote(sent=True, hold_ms=HOUR_MS))
    epochs.open_epoch(frontier.shard, WRITER, 2, 0, {"a.test": 5})
    frontier.load(claim.run, f"{A}/next")

    assert frontier.claim() == []


def test_a_url_keeps_its_gate_when_its_job_turns_polite_by_domain(frontier, claim):
    by_domain = frontier.jobs[claim.run].model_copy(update={"polite_by": "domain"})
    request = claim.request.with_state(attempts=1)
    put_back(frontier.shard, claim.token, request.pack(by_domain), HostNote())

    (again,) = frontier.claim()
    assert again.request == request
    frontier.finish(again)
    assert count_open(frontier.shard, claim.run, ["a.test"]) == (0, [0])


def test_a_host_that_is_moved_to_another_group_leaves_the_old_groups_workers(frontier):
    run = frontier.add_job()
    frontier.load(run, f"{A}/")
    moved = Job(name="test", group="eu")
    stored = StoredJob(moved, run, 2, 2, "running", False, False, 1, datetime.now(UTC), None)
    update_run(frontier.shard, stored, Settings())

    assert frontier.claim(by=replace(WORKER, groups="default")) == []
    assert urls(frontier.claim(by=replace(WORKER, groups="eu"))) == [f"{A}/"]


def test_an_idle_host_keeps_its_latest_start_even_if_that_was_reported_early(frontier):
    run = frontier.add_job(host_concurrency=16)
    frontier.load(run, *(f"{A}/{n}" for n in range(12)))
    starts = [12_000, *range(1000, 12_000, 1000)]
    for claim, start in zip(frontier.claim(), starts, strict=True):
        frontier.finish(claim, note=HostNote(sent=True, spans=[(start, start + 10)]))
    frontier.load(run, f"{A}/next")
    frontier.finish(*frontier.claim(), note=HostNote(sent=True, spans=[(12_020, 12_030)]))

    (record,) = latest_hosts(frontier.shard, 10)
    assert (record.requests, record.smallest_gap_ms, record.most_at_once) == (13, 20, 1)
