"""What differs between the end of an earlier pass and now, with one record for a URL."""

import json
from collections.abc import Iterator
from functools import partial, reduce
from itertools import groupby
from typing import Any

from everypage.model.entry import Run
from everypage.model.errors import BadInput
from everypage.model.stored import StoredJob
from everypage.policy.changes import Change, combine
from everypage.report.history import pages_as_new
from everypage.store.database import Database
from everypage.store.history import changes_after_pass, oldest_pass

_URLS_PER_QUERY = 200
_SHOWN_CHARACTERS = 100


def changes(
    database: Database, stored: StoredJob, since: int | None = None
) -> Iterator[dict[str, Any]]:
    """`since` is by default the pass before the latest. Since pass 0, every page is new."""
    job_id, latest = stored.run
    since = latest - 1 if since is None else since
    if not 0 <= since <= latest:
        raise BadInput(f"There is no pass {since}: the latest of {stored.name} is {latest}.")
    if since == 0:
        return (_record(page.url, page.change) for page in pages_as_new(database, stored))
    earliest = database.read(lambda sql: oldest_pass(sql, job_id)) - 1
    if since < earliest:
        raise BadInput(
            f"`keep` has pruned the changes up to pass {earliest}. Use --since {earliest} or "
            "later, or --since 0 for every page."
        )
    return _net_changes(database, Run(job_id, since))


def change_lines(record: dict[str, Any]) -> Iterator[str]:
    yield f"{record['change']:<8}{record['url']}"
    for name, values in record["fields"].items():
        old, new = _shown(values["old"]), _shown(values["new"])
        told = {"new": new, "gone": f"was {old}", "changed": f"{old} -> {new}"}
        yield f"          {name}: {told[record['change']]}"


def _net_changes(database: Database, since: Run) -> Iterator[dict[str, Any]]:
    query, after = partial(changes_after_pass, run=since, limit=_URLS_PER_QUERY), b""
    while found := database.read(partial(query, after=after)):
        for url, pages in groupby(found, key=lambda page: page.url):
            steps: list[Change | None] = [page.change for page in pages]
            if change := reduce(combine, steps):
                yield _record(url, change)
        after = found[-1].fingerprint


def _record(url: str, change: Change) -> dict[str, Any]:
    fields = {name: {"old": old, "new": new} for name, (old, new) in change.fields.items()}
    return {"url": url, "change": change.kind, "fields": fields}


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"
