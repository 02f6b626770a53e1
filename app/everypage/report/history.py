"""Streams a job's field history: a record for each value that came, changed or went."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from everypage.model.entry import Run
from everypage.model.stored import StoredJob
from everypage.store.database import Database
from everypage.store.history import PageChange, as_new, changes_of_pass, oldest_pass, results_after
from everypage.store.pages import iso_time

_ROWS_PER_QUERY = 200


def exported_history(database: Database, stored: StoredJob) -> Iterator[dict[str, Any]]:
    """Oldest pass first."""
    job_id, latest = stored.run
    for number in range(database.read(lambda sql: oldest_pass(sql, job_id)), latest + 1):
        run = Run(job_id, number)
        if number == 1:  # until they are pruned, its rows are its history
            for page in pages_as_new(database, stored, run):
                yield from _records(stored.name, page)
        query, after = partial(changes_of_pass, run=run, limit=_ROWS_PER_QUERY), b""
        while pages := database.read(partial(query, after=after)):
            for page in pages:
                yield from _records(stored.name, page)
            after = pages[-1].fingerprint


def pages_as_new(
    database: Database, stored: StoredJob, run: Run | None = None
) -> Iterator[PageChange]:
    query, after = partial(results_after, run=run or stored.run, limit=_ROWS_PER_QUERY), b""
    while rows := database.read(partial(query, after=after)):
        yield from as_new(stored.job, rows)
        after = rows[-1].fingerprint


def _records(job_name: str, page: PageChange) -> Iterator[dict[str, Any]]:
    change = page.change
    fields: list[tuple[str | None, tuple[Any, Any]]] = list(change.fields.items())
    if change.old_hash or change.new_hash:
        old, new = (each.hex() if each else None for each in (change.old_hash, change.new_hash))
        fields.append(("content_hash", (old, new)))
    for name, (old, new) in fields or [(None, (None, None))]:
        yield {
            "job": job_name,
            "url": page.url,
            "pass": page.pass_number,
            "fetched_at": iso_time(page.fetched_at),
            "change": change.kind,
            "field": name,
            "old": old,
            "new": new,
        }
