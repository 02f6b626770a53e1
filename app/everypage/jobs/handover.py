"""What a later pass does when it runs dry: carry over what it missed, then prune the one before."""

from collections.abc import Iterator

from everypage.crawl.context import JobContext
from everypage.crawl.services import Services
from everypage.jobs.carrying import carry_over
from everypage.jobs.ledgers import in_ledger
from everypage.model.stored import StoredJob
from everypage.store.ledger import Ledger
from everypage.store.pruning import prune_history, prune_last_pass


def hand_over(services: Services, stored: StoredJob) -> Iterator[bool]:
    """Short steps, which may be begun again at any point. The last yields True if the pass may end.

    Nothing is pruned until a whole round has found nothing to carry over.
    """
    database, run = services.database, stored.run
    carried = 0
    for admitted in carry_over(database, run, JobContext(services, stored)):
        carried += admitted
        yield False
    if carried:
        return

    def prune(ledger: Ledger) -> bool | None:
        now, connection = ledger.stored, ledger.connection
        if (now.run, now.revision, now.open_urls) != (run, stored.revision, 0):
            return None
        return prune_last_pass(connection, now) or prune_history(connection, now)

    while more := in_ledger(database, run.job_id, prune):
        yield False
    yield more is not None
