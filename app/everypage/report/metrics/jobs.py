"""One job's series. Its label is `job_name`, as Prometheus keeps `job` for the scrape."""

from collections.abc import Callable
from datetime import UTC
from functools import partial

from everypage.audit.drift import drift_alarms
from everypage.crawl.services import Services
from everypage.model.reason import FINAL_STATUSES, Reason
from everypage.model.stored import StoredJob
from everypage.report.metrics.series import Series
from everypage.report.outlook import ClusterSample, job_outlook
from everypage.report.status import JobStatus
from everypage.store.activity import LATENCY_BOUNDS_MS
from everypage.store.glances import oldest_waiting_since
from everypage.store.reports import latest_report
from everypage.store.statements import utc_now

Add = Callable[..., None]


def add_job(
    series: Series, services: Services, status: JobStatus, cluster: ClusterSample | None
) -> None:
    stored = status.stored
    add = partial(series.add, job_name=stored.name)
    add("job_state", 1, state=stored.state)
    add("job_limit", 1, limit=job_outlook(services, stored, cluster).limit.kind)
    _add_tasks(add, status)
    _add_oldest_waiting(add, services, stored)
    _add_responses(add, status)
    add("drift_alarms", len(drift_alarms(services, stored)))
    if audit := services.database.read(lambda sql: latest_report(sql, stored.run.job_id)):
        add("audit_ok", audit.ok)
        add("audit_problems", sum(audit.report["problem_counts"].values()))
        add("audit_timestamp_seconds", audit.created_at.replace(tzinfo=UTC).timestamp())


def _add_tasks(add: Add, status: JobStatus) -> None:
    for name, count in status.counts.items():
        add("urls", count, status=name)
    for ending in FINAL_STATUSES:
        add("urls_ended", status.counters.get(f"ended:{ending}", 0), status=ending.value)
    retries = status.counted("attempt")
    add("stalls", retries.pop(Reason.STALL, 0))
    for reason, count in retries.items():
        add("retries", count, reason=reason)
    add("duplicates_refused", status.counters.get("duplicates", 0))


def _add_oldest_waiting(add: Add, services: Services, stored: StoredJob) -> None:
    if stored.standing and stored.open_urls:
        return  # nothing records when a caller's URL came
    run, began = stored.run, stored.started_at
    since = services.database.read(lambda sql: oldest_waiting_since(sql, run, began))
    add("oldest_waiting_seconds", max(0, (utc_now() - since).total_seconds()) if since else 0)


def _add_responses(add: Add, status: JobStatus) -> None:
    counters = status.counters
    for code, count in status.counted("code").items():
        add("responses", count, code=code)
    so_far = 0
    for bound_ms in LATENCY_BOUNDS_MS:
        so_far += counters.get(f"latency:{bound_ms}", 0)
        add("response_seconds", so_far, "_bucket", le=str(bound_ms / 1000))
    so_far += counters.get("latency:more", 0)
    add("response_seconds", so_far, "_bucket", le="+Inf")
    add("response_seconds", so_far, "_count")
    add("response_seconds", counters.get("latency_ms", 0) / 1000, "_sum")
    add("response_bytes", counters.get("bytes", 0))
    for reason, count in status.counted("reason").items():
        add("url_reasons", count, reason=reason)
    add("content_check_failures", counters.get("content_checks", 0))
