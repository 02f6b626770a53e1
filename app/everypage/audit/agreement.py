"""Whether what Redis holds about one URL agrees with itself and with the URL's row."""

from functools import lru_cache

from everypage.audit.problems import Kind
from everypage.frontier.inspection import IN_BLOOM, LEASED, SEEN, STATUS_BITS, STATUSES
from everypage.model.reason import Reason, Status
from everypage.store.schema import UNLOADED

Fault = tuple[Kind, str]

# SQL reaches these endings by itself, so Redis may know another.
_DECIDED_IN_SQL = (Reason.CANCELLED, Reason.REDIRECT_LOOP, Reason.UNSTORABLE)


def status_in(code: int) -> str | None:
    return STATUSES[code & STATUS_BITS]


@lru_cache(maxsize=256)
def within_redis(code: int, queue_entries: int) -> Fault | None:
    status = status_in(code)
    if status == Status.RUNNING and not code & LEASED:
        return Kind.RUNNING_WITHOUT_LEASE, "it is running, but no worker holds a lease on it"
    if status == Status.WAITING and not queue_entries:
        return Kind.WAITING_IN_NO_QUEUE, "it is waiting, but in no queue that a worker can reach"
    if queue_entries > (status == Status.WAITING):
        detail = f"its status is {status or 'missing'}, and its queue entries are {queue_entries}"
        return Kind.EXTRA_QUEUE_ENTRY, detail
    if status and not code & SEEN:
        return Kind.NOT_SEEN, "it is not in the seen set, so a link would queue it again"
    return None


@lru_cache(maxsize=1024)
def with_row(code: int, status: str, queue: int | None, reason: str | None) -> Fault | None:
    """For a URL that no unwritten event concerns."""
    in_redis = status_in(code)
    mismatch = Kind.STATUS_MISMATCH, f"it is {status} in SQL, but {in_redis or 'unknown'} in Redis"
    if code & SEEN and not in_redis:
        return mismatch
    if queue == UNLOADED or (queue is None and reason in _DECIDED_IN_SQL):
        return None
    if queue is not None:
        if not in_redis:
            return Kind.WAITING_IN_NO_QUEUE, "it is waiting in SQL, but Redis does not have it"
        return None if in_redis in (Status.WAITING, Status.RUNNING) else mismatch
    if not in_redis and not code & IN_BLOOM:
        return Kind.NOT_SEEN, "Redis has forgotten it, so a link would queue it again"
    return None if in_redis in (None, status) else mismatch
