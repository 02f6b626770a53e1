"""Redirects into URLs that were already known, which no single entry's chain can see."""

from collections.abc import Iterator

from sqlalchemy import select

from everypage.model.event import Result
from everypage.model.reason import Reason, Status
from everypage.model.url import fingerprint
from everypage.store.ledger import Ledger, merge_meta
from everypage.store.schema import urls
from everypage.store.statements import AnyRow, in_run


def join_chain(ledger: Ledger, result: Result) -> None:
    """Pass a stored redirect's `meta` down the chain, and fail it if the chain comes round."""
    hops = _hops(ledger, result.entry.url)
    first = next(hops)
    for row in hops:
        if row.id == first.id:
            ledger.count(Status.SUCCESS.value, Reason.REDIRECT.value, -1)
            ledger.count(Status.FAILED.value, Reason.REDIRECT_LOOP.value, 1)
            loop = {"status": Status.FAILED.value, "reason": Reason.REDIRECT_LOOP.value}
            ledger.update_rows([{"row_id": first.id, **loop}])
            return
        if (meta := merge_meta(row.meta, first.meta)) != row.meta:
            ledger.update_rows([{"row_id": row.id, "meta": meta}])


def _hops(ledger: Ledger, url: str) -> Iterator[AnyRow]:
    for _ in range(ledger.stored.job.max_redirects + 2):
        row = ledger.connection.execute(
            select(urls.c.id, urls.c.queue, urls.c.reason, urls.c.redirect_to, urls.c.meta).where(
                in_run(urls, ledger.run), urls.c.fingerprint == fingerprint(url)
            )
        ).first()
        if row is None:
            return
        yield row
        if row.queue is not None or row.reason != Reason.REDIRECT:
            return
        url = row.redirect_to
