"""Deleting a job from SQL and Redis. It vanishes at once; its rows then go a few at a time."""

import time
from functools import partial
from typing import Any

from everypage.crawl.services import Services
from everypage.frontier import keys, outbox, runs
from everypage.frontier.locks import Lock, LockLost
from everypage.frontier.shard import Shard
from everypage.jobs.ledgers import in_ledger
from everypage.store import deletion
from everypage.store.database import Database
from everypage.store.ledger import Ledger
from everypage.store.views import drop_views

_POLL_SECONDS = 0.1


def delete_job(services: Services, job_id: int) -> bool:
    """Returns whether Redis has dropped the job too. If not, the next writer sees to it."""
    # Apart and first: MySQL commits at each DROP, and the views are found by the job's name.
    in_ledger(services.database, job_id, lambda it: drop_views(it.connection, it.stored))
    in_ledger(services.database, job_id, _withdraw)
    dropped = services.if_redis_is_up(lambda: _drop_from_redis(services, job_id))
    finish_deletions(services)
    return bool(dropped)


def finish_deletions(services: Services) -> dict[str, Any] | None:
    """Remove the rows of deleted jobs. Also a periodic check, for a `delete` that was killed."""
    job_ids = services.database.read(deletion.withdrawn_jobs)
    for job_id in job_ids:
        _delete_rows(services.database, job_id)
    return {"deleted_jobs": list(job_ids)} if job_ids else None


def _withdraw(ledger: Ledger) -> None:
    deletion.withdraw_job(ledger.connection, ledger.run.job_id)


def _delete_rows(database: Database, job_id: int) -> None:
    steps = [partial(deletion.delete_some, table=table) for table in deletion.tables_of_jobs()]
    for step in (*steps, partial(deletion.delete_some_seeds)):
        while database.write(partial(step, job_id=job_id)):
            pass
    database.write(lambda sql: deletion.delete_job_row(sql, job_id))


def _drop_from_redis(services: Services, job_id: int) -> bool:
    services.redis.publish(keys.ANSWERS_CHANNEL, "")
    for shard in services.shards:
        outbox.nudge(shard)
    deadline = time.monotonic() + services.settings.lease_seconds
    for shard in services.shards:
        while not _drop_runs(services, shard, job_id):
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_SECONDS)
    return True


def _drop_runs(services: Services, shard: Shard, job_id: int) -> bool:
    """Only a shard's writer may drop a run, so this stands in for one if there is none."""
    if not (left := [run for run in runs.list_runs(shard) if run.job_id == job_id]):
        return True
    lock = Lock(shard.client, shard.key("writer"), services.settings.lease_ms // 2)
    if not lock.acquire():
        return False
    try:
        for run in left:
            runs.drop_run(shard, lock.token, run)
    except LockLost:
        return False
    finally:
        lock.release()
    return True
