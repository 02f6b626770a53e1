"""Stored pages for `reextract`, and replacing their values without touching their fetch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, exists, select, update

from everypage.model.entry import Run
from everypage.model.event import Result
from everypage.model.extract import Extraction
from everypage.model.reason import Reason, Status
from everypage.store.fills import PageFills, count_fills
from everypage.store.items import PageItems, store_items
from everypage.store.ledger import Ledger
from everypage.store.problems import PROBLEMS, uncount_problems
from everypage.store.schema import bodies, contents, urls
from everypage.store.statements import AnyRow, in_run, to_json

_UPDATE_CONTENT = update(contents).where(contents.c.url_id == bindparam("row_id"))


class Reread(NamedTuple):
    row: AnyRow
    result: Result  # its status says whether the hook failed

    @property
    def changes_status(self) -> bool:
        if self.result.reason == Reason.OK:
            return bool(self.row.reason == Reason.HOOK_ERROR)
        return self.row.status == Status.SUCCESS and not self.row.stale


def pages_to_reread(
    connection: Connection, run: Run, after: int, until: int, limit: int
) -> Sequence[AnyRow]:
    return connection.execute(
        select(urls, contents.c.headers, contents.c.link_marks)
        .join(contents, contents.c.url_id == urls.c.id)
        .with_hint(urls, "FORCE INDEX (everypage_urls_cursor)", "mysql")
        .where(in_run(urls, run), urls.c.cursor_number > after, urls.c.cursor_number <= until)
        .order_by(urls.c.cursor_number)
        .limit(limit)
    ).all()


def has_bodies(connection: Connection, job_id: int) -> bool:
    return bool(connection.scalar(select(exists().where(bodies.c.job_id == job_id))))


def replace_values(ledger: Ledger, pages: Sequence[Reread], *, outdated_cursor: int) -> None:
    """Each page gets a new cursor, so that followers see it again. A refetched one is left."""
    known = ledger.find(page.row.fingerprint for page in pages)
    pages = [
        page
        for page in pages
        if (now := known.get(page.row.fingerprint))
        and (now.cursor_number, now.queue) == (page.row.cursor_number, None)
    ]
    for page in pages:
        ledger.update_rows([_url_changes(ledger, page)])
    read = [(row, r, r.extraction or Extraction()) for row, r in pages if r.reason == Reason.OK]
    url_ids = [row.id for row, _, _ in read]
    uncount_problems(ledger, url_ids)
    ledger.totals[PROBLEMS] += sum(len(found.problems) for _, _, found in read)
    content_rows = [
        {"row_id": row.id, "rules": result.rules}
        | {name: _json(getattr(found, name)) for name in ("items", "problems", "filled")}
        for row, result, found in read
    ]
    if content_rows:
        ledger.connection.execute(_UPDATE_CONTENT, content_rows)
    items = [PageItems(row.id, row.good_at or row.fetched_at, got.items) for row, _, got in read]
    store_items(ledger, items, replacing=url_ids, outdated_cursor=outdated_cursor)
    fills = [PageFills(row.url, row.fetched_at, found.filled, {}) for row, _, found in read]
    count_fills(ledger.connection, ledger.run, fills)


def _url_changes(ledger: Ledger, page: Reread) -> dict[str, Any]:
    row, result = page
    changes: dict[str, Any] = {"row_id": row.id, "cursor_number": ledger.next_cursor()}
    if result.reason == Reason.OK:
        changes["fields"] = _json(result.extraction and result.extraction.fields)
        if page.changes_status:
            changes |= _ending(ledger, row, result) | {"stale": False, "good_at": None}
    elif page.changes_status:
        # Its old values stay, or the next pass would report the page as new.
        changes |= _ending(ledger, row, result) | {"stale": True, "good_at": row.fetched_at}
    elif row.reason == Reason.HOOK_ERROR:
        changes["detail"] = result.detail
    return changes


def _ending(ledger: Ledger, row: AnyRow, result: Result) -> dict[str, Any]:
    ledger.count(row.status, row.reason, -1)
    ledger.count(result.status.value, result.reason.value, 1)
    return {"status": result.status.value, "reason": result.reason.value, "detail": result.detail}


def _json(value: object) -> str | None:
    return to_json(value) if value else None
