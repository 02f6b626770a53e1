"""Statements that SQLite and MySQL spell differently, and values as SQL takes them."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, TypeAlias, TypeVar

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, Table, and_
from sqlalchemy.dialects import mysql, sqlite

from everypage.model.entry import Run

T = TypeVar("T")
AnyRow: TypeAlias = Row[*tuple[Any, ...]]

_UNIX_EPOCH = datetime(1970, 1, 1)


def upsert(
    connection: Connection,
    table: Table,
    rows: Sequence[Mapping[str, Any]],
    *,
    key: tuple[str, ...],
    replace: tuple[str, ...] = (),
    add: tuple[str, ...] = (),
) -> None:
    """Insert rows in one batch. Where `key` exists, `replace` or `add` to the named columns."""
    if rows:
        connection.execute(_upsert(connection.dialect.name, table, key, replace, add), rows)


@cache
def _upsert(
    dialect: str, table: Table, key: tuple[str, ...], replace: tuple[str, ...], add: tuple[str, ...]
) -> Any:
    statement: Any = sqlite.insert(table) if dialect == "sqlite" else mysql.insert(table)
    given = statement.excluded if dialect == "sqlite" else statement.inserted
    changes = {name: given[name] for name in replace}
    changes |= {name: table.c[name] + given[name] for name in add}
    if dialect != "sqlite":
        # INSERT IGNORE would also hide truncation.
        return statement.on_duplicate_key_update(changes or {key[0]: table.c[key[0]]})
    if changes:
        return statement.on_conflict_do_update(index_elements=key, set_=changes)
    return statement.on_conflict_do_nothing(index_elements=key)


def in_run(table: Any, run: Run) -> ColumnElement[bool]:
    return and_(table.c.job_id == run.job_id, table.c.pass_number == run.pass_number)


def chunks(values: Sequence[T], size: int = 900) -> Iterator[Sequence[T]]:
    """Slices short enough for an IN list. MariaDB plans lists of 1,000 and more badly."""
    for start in range(0, len(values), size):
        yield values[start : start + size]


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def from_ms(unix_ms: int) -> datetime:
    return _UNIX_EPOCH + timedelta(milliseconds=unix_ms)


def utc_now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)
