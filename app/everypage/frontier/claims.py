"""The transitions that workers make: claim, pace, renew, finish, put back and reap."""

from collections.abc import Sequence
from dataclasses import dataclass
from secrets import token_urlsafe
from typing import Any

import msgspec
from msgspec import Struct

from everypage.frontier.shard import Shard
from everypage.model.compression import compress, decompress
from everypage.model.entry import Entry, Run
from everypage.model.event import Attempt, Result
from everypage.model.exchange import Cookie
from everypage.model.host import HostHealth, HostNote

_encode = msgspec.msgpack.Encoder().encode


class LeaseLost(Exception):
    """The lease expired, or its epoch ended. Someone else has the URL, or soon will."""


class Claim(Struct, frozen=True):
    token: str
    shard: int
    epoch: int
    run: Run
    revision: int
    entry: Entry
    packed_entry: bytes
    paced: bool
    robots_stamp: int  # 0: the origin's robots.txt must be fetched under this lease
    robots_failures: int
    give_up: str  # `REASON DETAIL` when the host has failed for too long
    stalls: int
    cookies: tuple[Cookie, ...]
    host: HostHealth


@dataclass(frozen=True)
class Claimed:
    claims: list[Claim]
    wait_ms: int  # until more may fall due


@dataclass(frozen=True)
class Claimant:
    worker: str
    lease_ms: int
    max_outbox_bytes: int
    groups: str = ""


def claim(shard: Shard, by: Claimant, wanted: int, only: tuple[Run, str] | None = None) -> Claimed:
    """Claim up to `wanted` due URLs; with `only`, from that run and gate."""
    arguments = [token_urlsafe(9), wanted, by.lease_ms, by.worker, by.groups, by.max_outbox_bytes]
    if only:
        arguments += [only[0].key, only[1]]
    _, epoch, wait_ms, rows = shard.run("claim", *arguments)
    return Claimed([_read_claim(shard, epoch, row) for row in rows], wait_ms)


def _read_claim(shard: Shard, epoch: int, row: list[Any]) -> Claim:
    token, run, revision, entry, kind, stamp, failures, give_up, stalls, cookies, *health = row
    return Claim(
        token=token.decode(),
        shard=shard.number,
        epoch=epoch,
        run=Run.from_key(run),
        revision=revision,
        entry=Entry.unpack(entry),
        packed_entry=entry,
        paced=kind == b"paced",
        robots_stamp=stamp,
        robots_failures=failures,
        give_up=give_up.decode(),
        stalls=stalls,
        cookies=msgspec.msgpack.decode(cookies, type=tuple[Cookie, ...]) if cookies else (),
        host=HostHealth(*health),
    )


def pace(shard: Shard, token: str, crawl_delay_ms: int) -> int:
    """Returns 0 if the request may be written now, else how many ms to wait before asking."""
    word, *wait_ms = shard.run("pace", token, crawl_delay_ms)
    _require_lease(word)
    return int(wait_ms[0]) if wait_ms else 0


def mark_sent(shard: Shard, token: str) -> None:
    shard.run("sent", token)


def visit(shard: Shard, by: Claimant, token: str, run: Run, packed_entry: bytes) -> bool:
    """Take a guest's slot on the entry's host, if one is free."""
    return bool(shard.run("visit", token, run.key, by.worker, packed_entry, by.lease_ms) == b"ok")


def renew(shard: Shard, tokens: Sequence[str], lease_ms: int) -> set[str]:
    """Returns the tokens that are lost."""
    return {token.decode() for token in shard.run("renew", lease_ms, *tokens)}


def finish(
    shard: Shard,
    token: str,
    result: Result,
    note: HostNote,
    packed_links: Sequence[bytes] = (),
    *,
    cookies: tuple[Cookie, ...] = (),
    trap: tuple[str, bytes] | None = None,
) -> str:
    """Returns a letter per link: k(nown), q(ueued) or s(pilled to the ledger)."""
    word, *letters = shard.run(
        "finish",
        token,
        result.status.value,
        _encode(note),
        _encode(result),
        # The limit spans shards and rebuilds, so only SQL can count against it.
        int(result.max_pages is not None),
        _encode(cookies) if cookies else "",
        *(trap or ("", "")),
        *packed_links,
    )
    _require_lease(word)
    return str(letters[0].decode())


def put_back(
    shard: Shard,
    token: str,
    packed_entry: bytes,
    note: HostNote,
    *,
    back_off_ms: int | None = None,
    attempt: Attempt | None = None,
    rest_ms: int = 0,
    rest_reason: str = "",
) -> None:
    """With no back-off the URL keeps its turn. `rest_ms` holds back the whole run."""
    back_off = -1 if back_off_ms is None else back_off_ms
    recorded = _encode(attempt) if attempt else ""
    arguments = (token, _encode(note), packed_entry, back_off, recorded, rest_ms, rest_reason)
    _require_lease(shard.run("put_back", *arguments))


def reap(shard: Shard) -> int:
    return int(shard.run("reap"))


def offer(shard: Shard, run: Run, packed_entry: bytes) -> bool:
    """Queue a URL that has its ledger row, unless that must be left to the loader."""
    return bool(shard.run("offer", run.key, packed_entry) != b"spilled")


def record_robots(shard: Shard, token: str, body: bytes, crawl_delay_ms: int) -> None:
    _require_lease(shard.run("record_robots", token, "got", compress(body), crawl_delay_ms))


def record_robots_failure(
    shard: Shard, token: str, failure: str, back_off_ms: int, *, answered: bool
) -> None:
    _require_lease(shard.run("record_robots", token, "failed", failure, back_off_ms, int(answered)))


def read_robots(shard: Shard, origin: str) -> bytes:
    body = shard.client.hget(shard.key("robots", origin=origin), "body")
    if body is None:
        raise LeaseLost
    return decompress(body)


def trap_repeats(shard: Shard, run: Run, pattern: str) -> int:
    """How many of the pattern's pages have brought nothing new."""
    return int(shard.client.hget(shard.key("traps", run=run.key), pattern) or 0)


def _require_lease(word: bytes) -> None:
    if word == b"lease_lost":
        raise LeaseLost
