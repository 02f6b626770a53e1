"""Tells a job's webhook of a finished pass and of a failed audit.

Each event is stored before it is sent, and marked after, so a restart loses none. A sender that
dies between the POST and the mark repeats it, with the same `id`.
"""

import logging
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from typing import Any

from sqlalchemy import Connection

from everypage.crawl.services import Services
from everypage.model.stored import StoredJob
from everypage.store import notices
from everypage.store.jobs import all_jobs
from everypage.store.pages import iso_time
from everypage.store.reports import latest_report
from everypage.store.statements import AnyRow, utc_now

MAX_TRIES = 30
_TIMEOUT_SECONDS = 10
_FIRST_WAIT_SECONDS = 2
_LONGEST_WAIT_SECONDS = 3600
# Longer than a try can take, so that two senders never overlap.
_TRY_LASTS = timedelta(seconds=6 * _TIMEOUT_SECONDS)
_NEWS_FOR = timedelta(days=1)
_VERIFY = "verify"

log = logging.getLogger("everypage")


def tell_webhooks(services: Services) -> None:
    for stored in services.database.read(all_jobs):
        if stored.job.webhook:
            tell_webhook(services, stored)


def tell_webhook(services: Services, stored: StoredJob) -> None:
    """Store what is new, and make one try at each event that is due."""
    database, job_id = services.database, stored.run.job_id
    for key, event in database.read(lambda sql: list(_news(sql, stored))):
        body = {"id": f"{database.id}:{job_id}:{key}", "job": stored.name, **event}
        database.write(partial(notices.add_notice, job_id=job_id, event_key=key, body=body))
    for notice in database.read(lambda sql: notices.due_notices(sql, job_id, utc_now())):
        _try_once(services, stored, notice)


def is_owed(services: Services, stored: StoredJob) -> bool:
    """Whether an event has yet to be delivered."""
    ever = utc_now() + _NEWS_FOR
    return bool(
        services.database.read(lambda sql: notices.due_notices(sql, stored.run.job_id, ever))
    )


def _news(connection: Connection, stored: StoredJob) -> Iterator[tuple[str, dict[str, Any]]]:
    job_id, since = stored.run.job_id, utc_now() - _NEWS_FOR
    for ended in notices.lately_finished(connection, stored.run, since):
        key = f"finished:{ended.pass_number}:{iso_time(ended.finished_at)}"
        if not ended.open_urls and not notices.is_noted(connection, job_id, key):
            yield key, _finished(stored, ended)
    audit = latest_report(connection, job_id, _VERIFY)
    if audit and not audit.ok and audit.created_at > since:
        # Audits that go on failing are one event, until one passes.
        key = f"audit_failed:{notices.last_good_audit(connection, job_id, _VERIFY)}"
        if not notices.is_noted(connection, job_id, key):
            yield key, _audit_failed(stored, audit.report) | {"at": iso_time(audit.created_at)}


def _finished(stored: StoredJob, ended: AnyRow) -> dict[str, Any]:
    is_latest = ended.pass_number == stored.run.pass_number
    state = "cancelled" if is_latest and stored.control == "cancelled" else "finished"
    counts = {name: getattr(ended, name) for name in ("success", "failed", "skipped")}
    told = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    return {
        "event": "job_finished",
        "text": f"Job {stored.name} is {state}: {told}.",
        "state": state,
        "pass": ended.pass_number,
        "counts": counts,
        "at": iso_time(ended.finished_at),
    }


def _audit_failed(stored: StoredJob, report: dict[str, Any]) -> dict[str, Any]:
    told = ", ".join(f"{count:,} {kind}" for kind, count in report["problem_counts"].items())
    return {
        "event": "audit_failed",
        "text": f"The audit of job {stored.name} failed: {told}.",
        "pass": report["pass"],
        "problem_counts": report["problem_counts"],
    }


def _try_once(services: Services, stored: StoredJob, notice: AnyRow) -> None:
    write, is_last = services.database.write, notice.tries + 1 >= MAX_TRIES
    if not write(lambda sql: notices.take_notice(sql, notice, utc_now() + _TRY_LASTS)):
        return
    next_try_at = None
    if failure := _post(str(stored.job.webhook), notice.body):
        wait_seconds = min(_FIRST_WAIT_SECONDS * 2**notice.tries, _LONGEST_WAIT_SECONDS)
        next_try_at = None if is_last else utc_now() + timedelta(seconds=wait_seconds)
        then = "Giving up" if is_last else f"The next try is in {wait_seconds} s"
        log.warning("The webhook of %s failed: %s. %s.", stored.name, failure, then)
    write(lambda sql: notices.set_due(sql, notice, next_try_at))


def _post(url: str, body: str) -> str | None:
    """Why it failed, in words that hold no part of the URL, which may be a secret."""
    import requests

    logging.getLogger("urllib3").setLevel(logging.ERROR)  # below that, it logs URLs
    try:
        with requests.post(
            url,
            data=body.encode(),
            headers={"Content-Type": "application/json", "User-Agent": "everypage"},
            timeout=_TIMEOUT_SECONDS,
            allow_redirects=False,
            stream=True,
        ) as response:
            return None if 200 <= response.status_code < 300 else f"HTTP {response.status_code}"
    except (OSError, ValueError) as error:
        return type(error).__name__
