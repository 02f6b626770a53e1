"""Sorting more records than fit in memory, in a temporary SQLite file."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TypeVar

from everypage.model.errors import Unavailable

T = TypeVar("T")
SortKey = tuple[int, float | str]


def sorted_on_disk(keyed: Iterable[tuple[SortKey, T]]) -> Iterator[T]:
    """Records with equal keys keep their order."""
    rows = ((*key, pickle.dumps(record)) for key, record in keyed)
    try:
        with closing(sqlite3.connect("")) as scratch:  # the file is gone when it closes
            scratch.execute("PRAGMA temp_store=FILE")
            scratch.execute("CREATE TABLE records (kind, value, record)")
            scratch.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)
            scratch.execute("CREATE INDEX ordered ON records (kind, value)")
            ordered = "SELECT record FROM records ORDER BY kind, value, rowid"
            for (record,) in scratch.execute(ordered):
                yield pickle.loads(record)
    except sqlite3.OperationalError as error:
        raise Unavailable(
            f"Cannot sort in a temporary file: {error}. Set TMPDIR to a place with more room."
        ) from None
