"""Streams a pass's pages, in the order they were committed."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from everypage.model.stored import StoredJob
from everypage.store.database import Database
from everypage.store.pages import ended_pages, page_records

_ROWS_PER_QUERY = 1000


def exported_pages(database: Database, stored: StoredJob) -> Iterator[dict[str, Any]]:
    query, after = partial(ended_pages, run=stored.run, limit=_ROWS_PER_QUERY), 0
    while rows := database.read(partial(query, after_cursor=after), replica=True):
        for row in rows:
            yield from page_records(stored.name, row)
        after = rows[-1].cursor_number
