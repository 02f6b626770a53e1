"""The open rows that wait in SQL, and which go into Redis next: host by host, each one's best."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from itertools import groupby

from sqlalchemy import ColumnElement, Connection, and_, select, update

from everypage.db.schema import IN_FRONTIER, UNLOADED, UrlRow, urls
from everypage.db.statements import chunks, in_run, use_index
from everypage.frontier import frontier
from everypage.frontier.shard import Shard
from everypage.ledger.ledger import REQUEST_COLUMNS
from everypage.model.job import Run, StoredJob
from everypage.model.request import slot_key_of

_ENOUGH_TO_GO_ON = 32
_MOST_HOSTS_BEYOND_ROOM = 10_000

ROWS_PER_STEP = 5000
# A glimpse is short, since its rows are read in vain when their host already has its share.
_ROWS_PER_GLIMPSE = 64
_GLIMPSES_PER_STEP = 50


FIRST_HASH = 0
# Left to itself, MariaDB reaches a `gate_key` by reading the backlog from its start.
_TO_LOAD = use_index(select(*REQUEST_COLUMNS, urls.c.reopened, urls.c.gate_key), urls, "urls_queue")
_BEST_FIRST = (urls.c.demotion, urls.c.depth, urls.c.id)


@dataclass
class Window:
    """A run's part of one shard. `size` may be overdrawn, but only for a host that would idle."""

    size: int
    waiting: int
    hosts: int

    @property
    def closed(self) -> bool:
        """Redis is full of URLs from so many hosts that none of them is to blame."""
        return self.waiting >= self.size and self.hosts >= min(self.size, _MOST_HOSTS_BEYOND_ROOM)

    def allowance(self, held: int) -> int:
        """How many more URLs a host may get that has `held` in Redis."""
        if self.closed:
            return 0
        share = self.size // max(1, self.hosts + (not held))
        within_room = min(max(share, _ENOUGH_TO_GO_ON) - held, self.size - self.waiting)
        return max(0, within_room, min(share, _ENOUGH_TO_GO_ON) - held)

    def add(self, urls: int, held: int) -> None:
        self.waiting += urls
        self.hosts += bool(urls and not held)


class BacklogPager:
    """Goes round one run's hosts, each step from where the last stopped."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._from_hash = FIRST_HASH

    @property
    def mid_round(self) -> bool:
        return self._from_hash != FIRST_HASH

    def next_rows(self, sql: Connection, stored: StoredJob) -> Sequence[UrlRow]:
        """For a backlog that fits in Redis whole."""
        return self._advance(sql, stored, ROWS_PER_STEP)

    def fair_rows(self, sql: Connection, stored: StoredJob, window: Window) -> Sequence[UrlRow]:
        chosen: list[UrlRow] = []
        for _ in range(_GLIMPSES_PER_STEP):
            if window.closed or len(chosen) >= ROWS_PER_STEP:
                break
            glimpse = self._advance(sql, stored, _ROWS_PER_GLIMPSE)
            by_host = [list(rows) for _, rows in groupby(glimpse, lambda row: row.gate_key)]
            slot_keys = [slot_key_of(rows[0].url, stored.job) for rows in by_host]
            _, held_by_slot = frontier.count_open(self._shard, stored.run, slot_keys)
            for rows, held in zip(by_host, held_by_slot, strict=True):
                if window.closed:
                    self._from_hash = rows[0].gate_key
                    break
                wanted = min(window.allowance(held), ROWS_PER_STEP)
                taken: Sequence[UrlRow] = rows[:wanted]
                if wanted > len(rows) and rows is by_host[-1] and self.mid_round:
                    taken = unloaded_rows_of_slot(
                        sql, stored.run, self._shard.number, rows[0].gate_key, wanted
                    )
                window.add(len(taken), held)
                chosen += taken
            if not self.mid_round:
                break
        return chosen

    def _advance(self, sql: Connection, stored: StoredJob, limit: int) -> Sequence[UrlRow]:
        rows = unloaded_rows(sql, stored.run, self._shard.number, self._from_hash, limit)
        self._from_hash = rows[-1].gate_key + 1 if len(rows) == limit else FIRST_HASH
        return rows


def unloaded_rows(
    connection: Connection, run: Run, shard: int, from_hash: int, limit: int
) -> Sequence[UrlRow]:
    """Slot key by slot key from that `gate_key` on, each slot key's best rows first."""
    query = _TO_LOAD.where(_is_unloaded(run, shard), urls.c.gate_key >= from_hash)
    return UrlRow.all(
        connection.execute(query.order_by(urls.c.gate_key, *_BEST_FIRST).limit(limit))
    )


def unloaded_rows_of_slot(
    connection: Connection, run: Run, shard: int, slot_hash: int, limit: int
) -> Sequence[UrlRow]:
    query = _TO_LOAD.where(_is_unloaded(run, shard), urls.c.gate_key == slot_hash)
    return UrlRow.all(connection.execute(query.order_by(*_BEST_FIRST).limit(limit)))


def has_unloaded_beyond(connection: Connection, run: Run, shard: int, count: int) -> bool:
    query = select(urls.c.id).where(_is_unloaded(run, shard)).offset(count).limit(1)
    return connection.scalar(query) is not None


def _is_unloaded(run: Run, shard: int) -> ColumnElement[bool]:
    return and_(in_run(urls, run), urls.c.queue == UNLOADED, urls.c.shard == shard)


def mark_loaded(connection: Connection, url_ids: Sequence[int]) -> None:
    for chunk in chunks(url_ids):
        still_open = update(urls).where(urls.c.id.in_(chunk), urls.c.queue.is_not(None))
        connection.execute(still_open.values(queue=IN_FRONTIER, reopened=False))


def loaded_ids(connection: Connection, run: Run, shard: int, limit: int) -> Sequence[int]:
    """Open rows that SQL takes to be in the frontier."""
    loaded = (in_run(urls, run), urls.c.queue == IN_FRONTIER, urls.c.shard == shard)
    return connection.scalars(select(urls.c.id).where(*loaded).limit(limit)).all()


def mark_unloaded(connection: Connection, url_ids: Sequence[int], *, reopened: bool) -> None:
    """`reopened`: the frontier is to take them even if it believes that they have ended."""
    for chunk in chunks(url_ids):
        still_open = update(urls).where(urls.c.id.in_(chunk), urls.c.queue.is_not(None))
        connection.execute(still_open.values(queue=UNLOADED, reopened=reopened))


def ended_rows(
    connection: Connection, run: Run, shard: int
) -> Generator[list[tuple[bytes, str]], None, None]:
    """Fingerprints and statuses, streamed: the index that finds a shard's has no key to page by."""
    query = use_index(select(urls.c.fingerprint, urls.c.status), urls, "urls_queue")
    query = query.where(in_run(urls, run), urls.c.queue.is_(None), urls.c.shard == shard)
    with connection.execute(query.execution_options(yield_per=ROWS_PER_STEP)) as result:
        for rows in result.partitions():
            yield [(fingerprint, status) for fingerprint, status in rows]
