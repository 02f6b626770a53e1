"""The ledger as the loader sees it: open rows to queue, and ended ones to remember."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, and_, select, update

from everypage.model.entry import Run
from everypage.store.schema import IN_FRONTIER, UNLOADED, urls
from everypage.store.statements import AnyRow, chunks, in_run

ENTRY_COLUMNS = (
    urls.c.id,
    urls.c.url,
    urls.c.depth,
    urls.c.demotion,
    urls.c.parent,
    urls.c.meta,
    urls.c.trail,
)


FIRST_GATE = 0
_TO_LOAD = select(*ENTRY_COLUMNS, urls.c.reopened, urls.c.gate_key)
_BEST_FIRST = (urls.c.demotion, urls.c.depth, urls.c.id)


def unloaded_rows(
    connection: Connection, run: Run, shard: int, from_gate: int, limit: int
) -> Sequence[AnyRow]:
    """Gate by gate from that `gate_key` on, each gate's best rows first."""
    query = _TO_LOAD.where(_is_unloaded(run, shard), urls.c.gate_key >= from_gate)
    return connection.execute(query.order_by(urls.c.gate_key, *_BEST_FIRST).limit(limit)).all()


def unloaded_rows_of_gate(
    connection: Connection, run: Run, shard: int, gate_key: int, limit: int
) -> Sequence[AnyRow]:
    query = _TO_LOAD.where(_is_unloaded(run, shard), urls.c.gate_key == gate_key)
    return connection.execute(query.order_by(*_BEST_FIRST).limit(limit)).all()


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


def rows_after(connection: Connection, run: Run, after: bytes, limit: int) -> Sequence[AnyRow]:
    """A page of the pass's rows in fingerprint order."""
    return connection.execute(
        select(urls.c.fingerprint, urls.c.status, urls.c.queue, urls.c.shard)
        .where(in_run(urls, run), urls.c.fingerprint > after)
        .order_by(urls.c.fingerprint)
        .limit(limit)
    ).all()


def open_rows(connection: Connection, run: Run, limit: int) -> Sequence[AnyRow]:
    is_open = urls.c.queue.in_((IN_FRONTIER, UNLOADED))
    query = select(*ENTRY_COLUMNS).where(in_run(urls, run), is_open).limit(limit)
    return connection.execute(query).all()
