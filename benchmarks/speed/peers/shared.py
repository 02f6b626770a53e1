"""What the peers share: their instructions, the table of rows, and the tuned link filter."""

import json
import sqlite3
import sys
from types import SimpleNamespace
from urllib.parse import urljoin

ROWS_PER_COMMIT = 500

task = SimpleNamespace(**json.loads(sys.argv[1]))


class Rows:
    def __init__(self):
        self._db = sqlite3.connect(task.database)
        self._db.execute("PRAGMA journal_mode=WAL")
        self._db.execute("CREATE TABLE pages (url TEXT PRIMARY KEY, status INTEGER, title TEXT)")
        self._batch = []

    def add(self, url, status, title):
        self._batch.append((url, status, title))
        if len(self._batch) >= ROWS_PER_COMMIT:
            self.commit()

    def commit(self):
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO pages VALUES (?, ?, ?)", self._batch)
        self._batch.clear()


class NewLinks:
    """A local seen set that spares most known links even the cost of `urljoin`."""

    def __init__(self):
        self._origins = {_origin(seed) for seed in task.seeds}
        self._urls = set(task.seeds)
        self._spellings = set()

    def among(self, page_url, hrefs):
        origin, directory = _origin(page_url), page_url.rpartition("/")[0]
        for href in hrefs:
            href = href.partition("#")[0]
            if href.startswith(("http://", "https://")):
                spelling = href
            elif href.startswith("/"):
                spelling = (origin, href)
            else:
                spelling = (page_url if href.startswith("?") else directory, href)
            if not href or spelling in self._spellings:
                continue
            self._spellings.add(spelling)
            url = urljoin(page_url, href)
            if url not in self._urls and _origin(url) in self._origins:
                self._urls.add(url)
                yield url


def _origin(url):
    return "/".join(url.split("/", 3)[:3])
