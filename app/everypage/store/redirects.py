"""Redirects into URLs that were already known, which no single entry's chain can see."""

from everypage.model.event import Result
from everypage.model.reason import Reason, Status
from everypage.store.ledger import Ledger, merge_meta
from everypage.store.pages import redirect_chain


def join_chain(ledger: Ledger, result: Result) -> None:
    """Pass a stored redirect's `meta` down the chain, and fail it if the chain comes round."""
    max_hops = ledger.stored.job.max_redirects + 1
    first, *hops = redirect_chain(ledger.connection, ledger.run, result.entry.url, max_hops)
    for row in hops:
        if row.id == first.id:
            ledger.count(Status.SUCCESS.value, Reason.REDIRECT.value, -1)
            ledger.count(Status.FAILED.value, Reason.REDIRECT_LOOP.value, 1)
            loop = {"status": Status.FAILED.value, "reason": Reason.REDIRECT_LOOP.value}
            ledger.update_rows([{"row_id": first.id, **loop}])
            return
        if (meta := merge_meta(row.meta, first.meta)) != row.meta:
            ledger.update_rows([{"row_id": row.id, "meta": meta}])
