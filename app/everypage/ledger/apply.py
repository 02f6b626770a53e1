"""Applies a batch of one shard's outbox events to SQL, in one transaction.

Invariants:
- SQL holds a prefix of each shard's events. Events arrive at least once, and the high-water mark
  commits with their rows, so applying a batch is idempotent.
- The epoch is a fencing token: events from before a rebuild of Redis are refused.
- A page and the links it admitted commit together, so a pass with no open row has nothing left
  to find.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, groupby

from sqlalchemy import Connection, insert

from everypage.db.database import Database
from everypage.db.schema import attempts
from everypage.db.statements import from_ms
from everypage.ledger import shards
from everypage.ledger.activity import record_activity
from everypage.ledger.attempts import keep_results
from everypage.ledger.cursors import renew_pages
from everypage.ledger.jobs import job_by_id, lock_job, lock_job_in_shard
from everypage.ledger.ledger import OPEN, Contended, Ledger, merge_meta, open_ledger
from everypage.ledger.pages import redirect_chain
from everypage.ledger.results import Fetched, close_rows
from everypage.model.job import Run
from everypage.model.links import overrule
from everypage.model.reason import Reason, Status, Verdict
from everypage.model.request import CrawlRequest
from everypage.model.result import Attempt, Event, Hold, Interruption, Result, Stall, Unreadable
from everypage.model.url import host_of

_ATTEMPT_DETAILS = ("http_status", "worker", "proxy", "latency_ms")
_TRIES_SIDE_BY_SIDE = 2


class OutOfStep(Exception):
    """These events do not follow what SQL has: Redis or SQL has lost writes."""


@dataclass
class Applied:
    """What the writer must act on, once the transaction has committed."""

    finals: dict[Run, list[tuple[bytes, str]]] = field(default_factory=dict)  # URLs' statuses
    unloaded_shards: set[int] = field(default_factory=set)  # they have rows that Redis lacks
    wakeups: set[str] = field(default_factory=set)  # channels, named by commit hooks
    queued: int = 0  # links that went straight into the frontier
    nudged: bool = False  # someone has changed SQL behind the writer's back
    drained: bool = False  # some pass now has no open row


def commit_events(database: Database, shard: int, epoch: int, events: Sequence[Event]) -> Applied:
    """Beside other shards' writers, and alone if they keep getting in the way."""
    tries = count()

    def once(connection: Connection) -> Applied:
        beside = database.shards > 1 and next(tries) < _TRIES_SIDE_BY_SIDE
        return apply_events(connection, shard, database.shards, epoch, events, side_by_side=beside)

    while True:
        with suppress(Contended):
            return database.write(once)


def apply_events(
    connection: Connection,
    shard: int,
    shard_count: int,
    epoch: int,
    events: Sequence[Event],
    *,
    side_by_side: bool = False,
) -> Applied:
    """`side_by_side`: let other shards write the same job meanwhile. It may raise Contended."""
    fresh = _unwritten(connection, shard, epoch, events)
    by_run = defaultdict(list)
    for event in fresh:
        if event.data is not None:
            by_run[event.run].append(event)

    applied = Applied(nudged=any(event.data is None for event in events))
    for run, run_events in sorted(by_run.items()):  # in one order, so writers cannot deadlock
        if shared := side_by_side and lock_job_in_shard(connection, run.job_id, shard):
            stored = job_by_id(connection, run.job_id, unreadable_too=True)
        else:
            stored = lock_job(connection, run.job_id)
        if stored and stored.run == run:  # or else the job is deleted, or on its next pass
            with open_ledger(connection, stored, shard_count, locked=not shared) as ledger:
                _apply(ledger, run_events, applied)
    _keep_holds(connection, shard, fresh)
    if fresh:
        shards.advance(connection, shard, fresh[-1].sequence)
    return applied


def _unwritten(
    connection: Connection, shard: int, epoch: int, events: Sequence[Event]
) -> list[Event]:
    """Those above the high-water mark, which they must follow with no gap."""
    position = shards.lock_position(connection, shard)
    fresh = [event for event in events if event.sequence > position.written]
    expected = range(position.written + 1, position.written + 1 + len(fresh))
    if position.epoch != epoch or [event.sequence for event in fresh] != list(expected):
        raise OutOfStep
    return fresh


def _apply(ledger: Ledger, events: Sequence[Event], applied: Applied) -> None:
    """Links first: a later event of the batch may be the result of one of them."""
    fetched = [Fetched(e.data, from_ms(e.at_ms)) for e in events if isinstance(e.data, Result)]
    if not ledger.locked:  # its own rows first, so that it holds nothing while it waits for them
        ledger.find({result.request.key for result, _ in fetched}, to_change=True)
    _admit_links(ledger, events)
    ledger.insert_new_rows()
    new_rows = ledger.totals[OPEN]
    _record_attempts(ledger, events)
    if fetched:
        _store_results(ledger, fetched)
        applied.finals[ledger.run] = [(r.request.key, r.status.value) for r, _ in fetched]
    ledger.lock()
    record_activity(ledger, events, new_rows)
    applied.unloaded_shards |= ledger.unloaded_shards
    applied.wakeups |= ledger.wakeups
    applied.queued += sum(len(event.queued) for event in events)
    applied.drained |= ledger.stored.open_urls + ledger.totals[OPEN] == 0


def _admit_links(ledger: Ledger, events: Sequence[Event]) -> None:
    """Redis has queued some already. The others are admitted here, and loaded later."""
    ledger.admit([request for event in events for request in event.queued], in_frontier=True)
    finished = [(event, event.data) for event in events if isinstance(event.data, Result)]
    for max_pages, group in groupby(finished, key=lambda pair: pair[1].max_pages):
        _admit_up_to(ledger, list(group), max_pages)
    # Such a page is fetched again, but its worker takes these links for admitted by then.
    unread = (event for event in events if isinstance(event.data, Unreadable))
    if spilled := [request for event in unread for request in event.spilled]:
        ledger.admit(spilled, max_pages=ledger.stored.job.max_pages)


def _admit_up_to(
    ledger: Ledger, finished: Sequence[tuple[Event, Result]], max_pages: int | None
) -> None:
    requests: list[CrawlRequest] = []
    for event, result in finished:
        requests += result.handed + event.spilled
    if requests and (refused := ledger.admit(requests, max_pages=max_pages)):
        for _, result in finished:
            result.link_marks = overrule(result.link_marks, refused, Verdict.MAX_PAGES)


def _record_attempts(ledger: Ledger, events: Sequence[Event]) -> None:
    tries: list[tuple[bytes, Event, str, str | None]] = []
    for event in events:
        if isinstance(data := event.data, Attempt):
            tries.append((data.request.key, event, data.reason.value, data.detail))
        elif isinstance(data, Stall):
            tries.append((data.fingerprint, event, Reason.STALL.value, "its lease expired"))
        elif isinstance(data, Interruption):
            tries.append((data.fingerprint, event, Reason.INTERRUPTED.value, data.detail))
    known = ledger.find({fingerprint for fingerprint, *_ in tries}, to_change=True)
    rows, states = [], []
    for fingerprint, event, reason, detail in tries:
        if not (row := known.get(fingerprint)):
            continue
        ledger.totals[f"attempt:{reason}"] += 1
        rows.append(
            ledger.run._asdict()
            | {"url_id": row.id, "ended_at": from_ms(event.at_ms), "reason": reason}
            | {"detail": detail}
            | {name: getattr(event.data, name, None) for name in _ATTEMPT_DETAILS}
        )
        if isinstance(event.data, Attempt) and row.queue is not None:
            state = event.data.request.state
            states.append({"row_id": row.id, "trail": state.pack(), "attempts": state.attempts})
    if rows:
        ledger.connection.execute(insert(attempts), rows)
    ledger.update_rows(states)


def _store_results(ledger: Ledger, fetched: Sequence[Fetched]) -> None:
    close_rows(ledger, fetched)
    if again := [result.reopen for result, _ in fetched if result.reopen]:
        keep_results(ledger.connection, ledger.run, [request.key for request in again])
        ledger.reopen(again)
    for result, _ in fetched:
        if result.reason == Reason.REDIRECT and not result.reopen:
            _join_chain(ledger, result)


def _join_chain(ledger: Ledger, result: Result) -> None:
    """Pass a seed's `meta` down its redirects, and fail a redirect if the chain comes round."""
    max_hops = ledger.stored.job.max_redirects + 1
    url, options = result.request.url, result.request.options
    first, *hops = redirect_chain(ledger.connection, ledger.run, url, max_hops, options)
    for row in hops:
        if row.id == first.id:
            ledger.count(Status.SUCCESS.value, Reason.REDIRECT.value, -1)
            ledger.count(Status.FAILED.value, Reason.REDIRECT_LOOP.value, 1)
            loop = {"status": Status.FAILED.value, "reason": Reason.REDIRECT_LOOP.value}
            ledger.update_rows([{"row_id": first.id, **loop}])
            return
        if first.depth == 0 and (meta := merge_meta(row.meta, first.meta)) != row.meta:
            ledger.update_rows([{"row_id": row.id, "meta": meta}])
            renew_pages(ledger, [row.id])


def _keep_holds(connection: Connection, shard: int, events: Sequence[Event]) -> None:
    until_by_host: dict[str, int] = defaultdict(int)
    for event in events:
        if isinstance(data := event.data, Hold | Result | Attempt) and data.hold_ms:
            host = data.host if isinstance(data, Hold) else host_of(data.request.url)
            until_by_host[host] = max(until_by_host[host], event.at_ms + data.hold_ms)
    shards.keep_holds(connection, shard, until_by_host)
