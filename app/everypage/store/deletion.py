"""Deleting a job in short transactions.

A job without passes is gone for every other query. Its own row goes last, so a deletion that
was interrupted can be found and finished.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Column, Connection, Table, delete, select

from everypage.store import schema
from everypage.store.callers import mark_job_ready
from everypage.store.jobs import update_job
from everypage.store.schema import callers, contents, jobs, passes, seed_parts, urls
from everypage.store.seed_lists import list_of

_ROWS_PER_STEP = 900


def withdraw_job(connection: Connection, job_id: int) -> None:
    """Free its name, and have its callers told. The job's lock must be held."""
    # No job can be given a name with a space.
    update_job(connection, job_id, name=f"deleted {job_id}", control="cancelled")
    connection.execute(delete(passes).where(passes.c.job_id == job_id))
    mark_job_ready(connection, job_id)


def withdrawn_jobs(connection: Connection) -> Sequence[int]:
    has_a_pass = select(passes.c.job_id).where(passes.c.job_id == jobs.c.id).exists()
    return connection.scalars(select(jobs.c.id).where(~has_a_pass)).all()


def tables_of_jobs() -> list[Table]:
    """Callers' rows stay until a worker has answered them."""
    every = schema.metadata.tables.values()
    return [table for table in every if "job_id" in table.c and table is not callers]


def delete_some(connection: Connection, table: Table, job_id: int) -> bool:
    """Says whether any rows went."""
    of_job = table.c.job_id == job_id
    if "id" not in table.c:
        return _delete_by_key(connection, table, job_id)
    ids = connection.scalars(select(table.c.id).where(of_job).limit(_ROWS_PER_STEP)).all()
    if table is urls:
        connection.execute(delete(contents).where(contents.c.url_id.in_(ids)))
    connection.execute(delete(table).where(table.c.id.in_(ids)))
    return bool(ids)


def delete_some_seeds(connection: Connection, job_id: int) -> bool:
    of_job = seed_parts.c.list_id == list_of(connection, job_id)
    ids = connection.scalars(select(seed_parts.c.id).where(of_job).limit(20)).all()
    connection.execute(delete(seed_parts).where(seed_parts.c.id.in_(ids)))
    return bool(ids)


def delete_job_row(connection: Connection, job_id: int) -> None:
    connection.execute(delete(jobs).where(jobs.c.id == job_id))


def _delete_by_key(connection: Connection, table: Table, job_id: int) -> bool:
    """Cuts the rows into steps by one column of the key, as SQLite has no DELETE with LIMIT."""
    of_job, column = table.c.job_id == job_id, _widest_key(table)
    values = connection.scalars(select(column).where(of_job).limit(_ROWS_PER_STEP)).all()
    connection.execute(delete(table).where(of_job, column.in_(values)))
    return bool(values)


def _widest_key(table: Table) -> Column[Any]:
    keys = list(table.primary_key)
    return next((key for key in keys if key.name not in ("job_id", "pass_number")), keys[0])
