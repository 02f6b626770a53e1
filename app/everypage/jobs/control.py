"""Operating a job. SQL changes first, so each works whether or not Redis is up."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from everypage.crawl.services import Services
from everypage.frontier.standing import forgive
from everypage.jobs.ledgers import in_ledger
from everypage.jobs.notify import notify
from everypage.model.entry import Run
from everypage.model.errors import BadInput
from everypage.model.reason import Reason
from everypage.model.stored import Control, StoredJob
from everypage.model.url import origin_of
from everypage.store import jobs
from everypage.store.ledger import Ledger
from everypage.store.reopening import Selection, cancel_some, reopen_some

_CANCELLED = Selection(reasons=(Reason.CANCELLED,))


def pause(services: Services, job_id: int) -> None:
    """Requests in flight still finish."""
    _set_control(services, job_id, "paused")


def resume(services: Services, job_id: int) -> None:
    """Also takes back a cancellation. If this process dies, the next call goes on."""
    run = _set_control(services, job_id, "running")
    counters = services.database.read(lambda sql: jobs.read_counters(sql, run))
    if counters.get(f"reason:{Reason.CANCELLED}"):
        reopen(services, job_id, _CANCELLED)


def cancel(services: Services, job_id: int) -> int:
    """Skip every open URL, and return how many. If this process dies, the writer goes on."""
    _set_control(services, job_id, "cancelled")
    total = 0
    while cancelled := in_ledger(services.database, job_id, cancel_step):
        total += cancelled
    notify(services, job_id)
    return total


def cancel_step(ledger: Ledger) -> int:
    return cancel_some(ledger) if ledger.stored.control == "cancelled" else 0


def retry(services: Services, job_id: int, selection: Selection) -> int:
    """Like `reopen`, and hosts that had been given up on get a fresh start."""
    in_ledger(services.database, job_id, lambda ledger: _refuse_cancelled(ledger.stored))
    reread_robots = Reason.ROBOTS in selection.reasons or bool(selection.urls)

    def forgive_hosts(urls: Sequence[str]) -> None:
        by_shard = defaultdict(list)
        for origin in set(map(origin_of, urls)):
            by_shard[services.shard_for(f"{origin}/")].append(origin)
        for shard, origins in by_shard.items():
            forgive(shard, origins, reread_robots=reread_robots)

    # Before the commit, or a worker could fail the URLs again on the old verdict.
    return reopen(
        services,
        job_id,
        selection,
        lambda urls: services.if_redis_is_up(partial(forgive_hosts, urls)),
    )


def reopen(
    services: Services,
    job_id: int,
    selection: Selection,
    beforehand: Callable[[Sequence[str]], object] = lambda _: None,
) -> int:
    """Have ended URLs fetched again, whatever the seen set says. Returns how many."""
    total = 0
    after: bytes | None = b""
    while after is not None:
        step = partial(reopen_some, selection=selection, after=after, beforehand=beforehand)
        reopened, after = in_ledger(services.database, job_id, step)
        total += reopened
    notify(services, job_id)
    return total


def _refuse_cancelled(stored: StoredJob) -> None:
    if stored.control == "cancelled":
        raise BadInput(f"The job {stored.name} is cancelled. `everypage resume` restarts it.")


def _set_control(services: Services, job_id: int, control: Control) -> Run:
    def change(ledger: Ledger) -> Run:
        stored = ledger.stored
        if control == "paused":
            _refuse_cancelled(stored)
        if stored.control != control:
            jobs.revise_job(ledger.connection, stored, control=control)
        if stored.control == "cancelled" and control == "running":
            jobs.update_pass(ledger.connection, stored.run, finished_at=None)
            reopen_some(ledger, _CANCELLED, b"")  # or a writer could end the job meanwhile
        return stored.run

    run = in_ledger(services.database, job_id, change)
    notify(services, job_id)
    return run
