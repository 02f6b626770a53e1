"""The frontier: the requests that wait or run, kept in Redis. Each transition is one Lua script.

    SQL --load--> waiting --claim--> running --finish--> success, failed or skipped
                     ^                  |                  |
                     +--put_back, reap--+                  +--> outbox --acknowledge--> SQL has it

Invariants, which test_invariants.py and test_transitions.py in tests/frontier check:

1. A run admits a request's key once, and the request then has exactly one status.
2. A running request has exactly one lease. Its fencing token is checked before it moves, so a
   worker whose lease has expired changes nothing. Fetching is at-least-once; recording is once.
3. Finishing a page, admitting its links and appending it to the outbox are one atomic step.
4. An event leaves the outbox only after SQL has committed it. While the outbox is full, nothing is
   claimed: that is the backpressure.

The file follows a request's life: a worker's calls, the outbox, then the writer's upkeep of runs.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from secrets import token_urlsafe
from typing import Any

import msgspec
from msgspec import Struct

from everypage.frontier.events import decode_event
from everypage.frontier.locks import LockLost
from everypage.frontier.shard import Shard, join
from everypage.model.compression import compress, decompress
from everypage.model.host import HostHealth, HostNote
from everypage.model.host_rules import limits_for
from everypage.model.job import Job, Run, StoredJob
from everypage.model.request import CrawlRequest
from everypage.model.response import Cookie
from everypage.model.result import Attempt, Event, Result
from everypage.settings import Settings

_encode = msgspec.msgpack.Encoder().encode

# Keeps each script short enough not to hold up claims.
_CHUNK = 1000


class LeaseLost(Exception):
    """The lease expired, or its epoch ended. Someone else has the URL, or soon will."""


@dataclass(frozen=True)
class Claimant:
    worker: str
    lease_ms: int
    max_outbox_bytes: int
    groups: str = ""


class Claim(Struct, frozen=True):
    """A request under a lease, with all that its worker needs to know of its host."""

    token: str  # the lease's fencing token
    shard: int
    epoch: int
    run: Run
    revision: int
    request: CrawlRequest
    packed_request: bytes
    paced: bool  # `pace` must be asked before sending
    robots_version: int  # 0: the origin's robots.txt must be fetched under this lease
    robots_failures: int
    give_up: str  # `REASON DETAIL` when the host has failed for too long
    stalls: int  # its leases that have expired
    cookies: tuple[Cookie, ...]
    host: HostHealth
    needs_browser: bool = False  # its job is only for workers that have one


@dataclass(frozen=True)
class Claimed:
    claims: list[Claim]
    wait_ms: int  # until more may fall due


# A worker: from the claim to the finish.


def claim(
    shard: Shard,
    by: Claimant,
    wanted: int,
    only: tuple[Run, str] | None = None,
    browser_room: int = 0,
) -> Claimed:
    """Claim up to `wanted` due requests; with `only`, from that run and slot key.

    At most `browser_room` of them are of jobs that need a browser.
    """
    arguments = [token_urlsafe(9), wanted, by.lease_ms, by.worker, by.groups, by.max_outbox_bytes]
    arguments.append(browser_room)
    if only:
        arguments += [only[0].key, only[1]]
    _, epoch, wait_ms, rows = shard.run("transitions/claim", *arguments)
    return Claimed([_read_claim(shard, epoch, row) for row in rows], wait_ms)


def _read_claim(shard: Shard, epoch: int, row: list[Any]) -> Claim:
    token, run, revision, packed, kind, version, failures, give_up, stalls, cookies, *rest = row
    *health, needs_browser = rest
    return Claim(
        token=token.decode(),
        shard=shard.number,
        epoch=epoch,
        run=Run.from_key(run),
        revision=revision,
        request=CrawlRequest.unpack(packed),
        packed_request=packed,
        paced=kind == b"paced",
        robots_version=version,
        robots_failures=failures,
        give_up=give_up.decode(),
        stalls=stalls,
        cookies=msgspec.msgpack.decode(cookies, type=tuple[Cookie, ...]) if cookies else (),
        host=HostHealth(*health),
        needs_browser=bool(needs_browser),
    )


def renew(shard: Shard, tokens: Sequence[str], lease_ms: int) -> set[str]:
    """Returns the tokens that are lost."""
    return {token.decode() for token in shard.run("transitions/renew", lease_ms, *tokens)}


def pace(shard: Shard, token: str, crawl_delay_ms: int) -> int:
    """Returns 0 if the request may be written now, else how many ms to wait before asking."""
    word, *wait_ms = shard.run_together("transitions/pace", token.encode(), b"%d" % crawl_delay_ms)
    _require_lease(word)
    return int(wait_ms[0]) if wait_ms else 0


def hold_host(shard: Shard, run: Run, host: str, hold_ms: int) -> int:
    """Record a Retry-After, unless it is 0. Returns the ms for which the host is held."""
    return int(shard.run("transitions/hold", run.key, host, hold_ms))


def require_browser(shard: Shard, run: Run) -> None:
    shard.run("admin/require_browser", run.key)


def mark_sent(shard: Shard, token: str) -> None:
    shard.run_together("transitions/sent", token.encode())


def finish(
    shard: Shard,
    token: str,
    result: Result,
    note: HostNote,
    packed_links: Sequence[bytes] = (),
    *,
    cookies: tuple[Cookie, ...] = (),
    trap: tuple[str, bytes] | None = None,
    company: int = 1,
) -> str:
    """Returns a letter per link: k(nown), q(ueued) or s(pilled to the ledger).

    It waits a moment until `company` pages can be finished in one round trip.
    """
    pattern, page_hash = trap or ("", b"")
    word, *letters = shard.run_together(
        "transitions/finish",
        token.encode(),
        result.status.value.encode(),
        _encode(note),
        _encode(result),
        # The limit spans shards and rebuilds, so only SQL can count against it.
        b"0" if result.max_pages is None else b"1",
        _encode(cookies) if cookies else b"",
        pattern.encode(),
        page_hash,
        join(packed_links),
        company=company,
    )
    _require_lease(word)
    return str(letters[0].decode())


def put_back(
    shard: Shard,
    token: str,
    packed_request: bytes,
    note: HostNote,
    *,
    back_off_ms: int | None = None,
    attempt: Attempt | None = None,
    rest_ms: int = 0,
    rest_reason: str = "",
) -> None:
    """With no back-off it goes to the head of its queue. `rest_ms` holds back the whole run."""
    back_off = -1 if back_off_ms is None else back_off_ms
    recorded = _encode(attempt) if attempt else ""
    arguments = (token, _encode(note), packed_request, back_off, recorded, rest_ms, rest_reason)
    _require_lease(shard.run("transitions/put_back", *arguments))


def reap(shard: Shard) -> int:
    """Put back the requests whose leases have expired. Returns how many."""
    return int(shard.run("transitions/reap"))


def _require_lease(word: bytes) -> None:
    if word == b"lease_lost":
        raise LeaseLost


def trap_repeats(shard: Shard, run: Run, pattern: str) -> int:
    """How many of the pattern's pages have brought nothing new."""
    return int(shard.run_together("inspect/trap_repeats", run.key.encode(), pattern.encode()))


# A worker whose claim asks it to fetch the origin's robots.txt first.


def read_robots(shard: Shard, origin: str) -> bytes:
    body = shard.client.hget(shard.key("robots", origin=origin), "body")
    if body is None:
        raise LeaseLost
    return decompress(body)


def record_robots(shard: Shard, token: str, body: bytes, crawl_delay_ms: int) -> None:
    _require_lease(
        shard.run("transitions/record_robots", token, "got", compress(body), crawl_delay_ms)
    )


def record_robots_failure(
    shard: Shard, token: str, failure: str, back_off_ms: int, *, answered: bool
) -> None:
    _require_lease(
        shard.run("transitions/record_robots", token, "failed", failure, back_off_ms, int(answered))
    )


def visit(shard: Shard, by: Claimant, token: str, run: Run, packed_request: bytes) -> bool:
    """Take a guest's slot on the request's host, if one is free."""
    return bool(
        shard.run("transitions/visit", token, run.key, by.worker, packed_request, by.lease_ms)
        == b"ok"
    )


# The writer: from the outbox to SQL.


def wait_for_events(shard: Shard, epoch: int, after: int, timeout_ms: int) -> bool:
    streams = {shard.key("outbox"): f"{epoch}-{after}"}
    return bool(shard.client.xread(streams, count=1, block=timeout_ms))


def read_events(shard: Shard, epoch: int, after: int, count: int) -> list[Event]:
    rows = shard.client.xrange(shard.key("outbox"), f"({epoch}-{after}", str(epoch), count)
    return [decode_event(event_id, fields) for event_id, fields in rows]


def acknowledge(shard: Shard, epoch: int, last: Event) -> None:
    shard.run("transitions/acknowledge", epoch, last.sequence, last.offset)


def oldest_event_ms(shard: Shard) -> int | None:
    """When the oldest event that SQL has yet to commit happened."""
    rows = shard.client.xrange(shard.key("outbox"), count=1)
    return int(rows[0][1].get(b"at", 0)) if rows else None


def nudge(shard: Shard) -> None:
    shard.run("admin/nudge")


# The writer: from SQL to the frontier. `writer` is the fencing token of its lock on the shard.


def add_run(shard: Shard, writer: str, stored: StoredJob, settings: Settings) -> None:
    # The filter's size is fixed here, as its bits would be misread under any other.
    fields = _rules(stored, settings) | {"backlog": 1, "bloom_capacity": settings.bloom_capacity}
    _require_writer(_configure(shard, writer, stored, fields))


def remember(
    shard: Shard, writer: str, run: Run, finals: Iterable[tuple[bytes, str]], *, forget: bool
) -> None:
    """Record fingerprints whose final status SQL has. Forgotten ones stay only in the filter."""
    packed = [fingerprint + status.encode() for fingerprint, status in finals]
    mode = "forget" if forget else "keep"
    for start in range(0, len(packed), _CHUNK):
        chunk = packed[start : start + _CHUNK]
        _require_writer(shard.run("transitions/remember", writer, run.key, mode, *chunk))


def mark_ready(shard: Shard, writer: str, run: Run) -> None:
    _require_writer(shard.run("admin/mark_ready", writer, run.key))


def load(
    shard: Shard, writer: str, run: Run, requests: Sequence[tuple[bytes, bool]], *, backlog: bool
) -> None:
    """Queue packed requests; each comes with whether it was reopened."""
    flagged = [(b"1" if reopened else b"0") + request for request, reopened in requests]
    for start in range(0, max(len(flagged), 1), _CHUNK):
        more = backlog or start + _CHUNK < len(flagged)
        chunk = flagged[start : start + _CHUNK]
        _require_writer(shard.run("transitions/load", writer, run.key, int(more), *chunk))


def drop_run(shard: Shard, writer: str, run: Run) -> None:
    while (word := shard.run("admin/drop_run", writer, run.key)) == b"more":
        pass
    _require_writer(word)


def _require_writer(word: bytes) -> None:
    if word not in (b"ok", b"outdated"):
        raise LockLost


# Any process: changing and reading a run.


def offer(shard: Shard, run: Run, packed_request: bytes) -> bool:
    """Queue a URL that has its ledger row, unless that must be left to the loader."""
    return bool(shard.run("transitions/offer", run.key, packed_request) != b"spilled")


def update_run(shard: Shard, stored: StoredJob, settings: Settings) -> None:
    """Bring the run's rules and state up to date, if the shard has it."""
    if _configure(shard, "", stored, _rules(stored, settings)) != b"ok":
        return
    cursor = None
    while cursor != 0:
        key = shard.key("slot_keys", run=stored.run.key)
        cursor, slot_keys = shard.client.sscan(key, cursor or 0, count=_CHUNK)
        shard.run("admin/reschedule", stored.run.key, *slot_keys)


def mark_stale(shard: Shard, run: Run) -> None:
    """Have the writer drop the run's keys, and restore them from SQL if it has open URLs."""
    shard.run("admin/mark_stale", run.key)


@dataclass(frozen=True)
class RunState:
    revision: int
    ready: bool
    backlog: bool
    waiting: int
    running: int
    rest_until_ms: int
    rest_reason: str
    asked_for_browser: bool


def run_state(shard: Shard, run: Run) -> RunState:
    fields = ("revision", "ready", "backlog", "waiting", "running", "rest_until", "rest_reason")
    key = shard.key("run", run=run.key)
    *numbers, rest_reason, asked = shard.client.hmget(key, (*fields, "asked_for_browser"))
    revision, ready, backlog, waiting, running, rest_until_ms = (int(n or 0) for n in numbers)
    reason = (rest_reason or b"").decode()
    return RunState(
        revision, bool(ready), bool(backlog), waiting, running, rest_until_ms, reason, bool(asked)
    )


def list_runs(shard: Shard) -> set[Run]:
    return {Run.from_key(key) for key in shard.client.smembers(shard.key("runs"))}


def count_open(shard: Shard, run: Run, slot_keys: Sequence[str] = ()) -> tuple[int, list[int]]:
    """How many slot keys have open URLs here, and how many URLs each of `slot_keys` has."""
    open_slots, *counts = shard.run("inspect/count_open", run.key, *slot_keys)
    return open_slots, counts


def _configure(shard: Shard, writer: str, stored: StoredJob, fields: dict[str, object]) -> bytes:
    pairs = [part for pair in fields.items() for part in pair]
    return bytes(shard.run("admin/configure", writer, stored.run.key, stored.revision, *pairs))


def _rules(stored: StoredJob, settings: Settings) -> dict[str, object]:
    job = stored.job
    return {
        "state": stored.control,
        "weight": job.job_priority,
        "turn_ms": f"{min(1000 / job.rate, 1e12):.4f}" if job.rate else 0,
        "retries": job.retries,
        "renders": int(job.renders),
        "patience_ms": round(job.host_patience * 1000),
        "max_waiting": settings.max_waiting_urls,
        "overrides": int(bool(job.hosts)),
        **_host_rules(job),
    }


def _host_rules(job: Job) -> dict[str, str]:
    """Each with all that it inherits, so lua/shared/rules.lua need only find the narrowest."""
    # No rule names `?`, so it stands for the hosts that a wildcard alone covers.
    slot_keys = {"rule": "?"} | {f"rule:{key}": key.replace("*", "?") for key in job.hosts}
    if job.polite_by == "domain":
        slot_keys |= {f"rule:shared:{key}": key for key in job.hosts if key.startswith("*.")}
    return {
        field: f"{round(1000 * delay)} {host_concurrency} {group}"
        for field, slot_key in slot_keys.items()
        for delay, host_concurrency, group in [limits_for(job, slot_key)]
    }
