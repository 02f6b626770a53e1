"""Every series, with its type and meaning."""

from collections.abc import Iterable

from prometheus_client import Metric

SERIES = {
    # Tasks
    "job_state": ("gauge", "1 for the job's state."),
    "job_limit": ("gauge", "1 for what limits the job now."),
    "urls": ("gauge", "URLs of the current pass, by status."),
    "urls_ended": ("counter", "URLs that a worker ended, by status."),
    "retries": ("counter", "Attempts after which the URL was tried again, by reason."),
    "stalls": ("counter", "Leases that expired."),
    "duplicates_refused": ("counter", "Links in scope whose URL was already known."),
    "oldest_waiting_seconds": ("gauge", "Age of the oldest URL that has not ended yet."),
    # Responses
    "responses": ("counter", "Responses, by HTTP status code."),
    "response_seconds": ("histogram", "From sending a request to having its headers."),
    "response_bytes": ("counter", "Bytes of the pages' bodies, after inflation."),
    "url_reasons": ("gauge", "Ended URLs of the current pass, by reason."),
    "content_check_failures": ("counter", "Responses that failed a content check."),
    "drift_alarms": ("gauge", "Fields that a host's pages have stopped filling."),
    # Proxies
    "proxies": ("gauge", "Proxies of a pool, by state."),
    "proxy_requests": ("counter", "Requests through a pool's present members, by outcome."),
    "proxy_success_ratio": ("gauge", "The share of those that were good."),
    # Cluster
    "processes": ("gauge", "Processes by role; dead ones went silent without leaving."),
    "worker_threads": ("gauge", "Threads of the live workers."),
    "leases": ("gauge", "Requests in flight."),
    "outbox_events": ("gauge", "Events that are not yet in SQL."),
    "outbox_bytes": ("gauge", "Their size."),
    "outbox_lag_seconds": ("gauge", "Age of the oldest of them."),
    "redis_up": ("gauge", "1 if Redis answers."),
    "database_up": ("gauge", "1 if the database answers."),
    "redis_memory_bytes": ("gauge", "Memory in use on the fullest Redis server."),
    "redis_memory_limit_bytes": ("gauge", "Its maxmemory; 0 for none."),
    "redis_latency_seconds": ("gauge", "The slowest shard's round trip."),
    "audit_ok": ("gauge", "1 if the job's last audit passed."),
    "audit_problems": ("gauge", "Problems that it found."),
    "audit_timestamp_seconds": ("gauge", "When it ended."),
}


class Series:
    """The samples of one scrape, as a prometheus_client collector."""

    def __init__(self) -> None:
        self._metrics = {
            name: Metric(f"everypage_{name}", meaning, kind)
            for name, (kind, meaning) in SERIES.items()
        }

    def add(self, name: str, value: float, suffix: str = "", /, **labels: str) -> None:
        metric = self._metrics[name]
        suffix = "_total" if metric.type == "counter" else suffix
        metric.add_sample(metric.name + suffix, labels, float(value))

    def collect(self) -> Iterable[Metric]:
        return self._metrics.values()
