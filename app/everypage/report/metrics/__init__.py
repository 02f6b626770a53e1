"""The text of `/metrics`. Every value is read from SQL and Redis, so it covers the whole cluster.

No label holds a URL, host, worker or proxy: a crawl can have any number of those.
"""

from contextlib import suppress

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from everypage.crawl.services import Services
from everypage.jobs.ledgers import JobGone
from everypage.report.metrics.cluster import add_cluster, add_proxies
from everypage.report.metrics.jobs import add_job
from everypage.report.metrics.series import Series
from everypage.report.outlook import sample_cluster
from everypage.report.status import job_status, jobs_by_interest
from everypage.store.database import SQL_ERRORS

CONTENT_TYPE = CONTENT_TYPE_LATEST
MAX_JOBS = 100


def exposition(services: Services) -> bytes:
    """While one service is down, the other's series are still given."""
    series, cluster = Series(), sample_cluster(services)
    series.add("redis_up", cluster is not None)
    if cluster:
        services.if_redis_is_up(lambda: add_cluster(series, services, cluster))
    try:
        for stored in jobs_by_interest(services)[:MAX_JOBS]:
            with suppress(JobGone):
                status = job_status(services, stored.run.job_id, ask_redis=cluster is not None)
                add_job(series, services, status, cluster)
        if cluster:
            add_proxies(series, services)
        series.add("database_up", True)
    except SQL_ERRORS:
        series.add("database_up", False)
    return generate_latest(series)
