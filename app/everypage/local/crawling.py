"""The roles of the embedded stack, and running a job on it to its end."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial

from everypage.frontier import presence
from everypage.local.guarded_process import watch_parent
from everypage.local.stack import Role, Stack, embedded_redis
from everypage.model.errors import Unavailable
from everypage.model.job import StoredJob
from everypage.monitor.status import JobStatus, job_status, sinks_of
from everypage.scheduler.checks import CHECKS
from everypage.scheduler.scheduler import scheduling
from everypage.services import TRANSIENT_ERRORS, Services, describe_outage
from everypage.settings import Settings
from everypage.startup import when_services_answer
from everypage.worker.heartbeat import node_name_prefix
from everypage.writer.recovery import RIVAL, has_rival, seal_shards

DEFAULT_THREADS = 32

_SCHEDULER_DELAY_SECONDS = 5
_POLL_SECONDS = 0.2
_FAR_FROM_THE_END = 500  # waiting URLs, above which half as many looks will do


@dataclass(frozen=True)
class WorkerConfig:
    workers: int = 1
    threads: int = DEFAULT_THREADS


def worker_command(threads: int) -> list[str]:
    # -P: the current directory may be a project with a `celery.py` or `redis.py` of its own.
    return [sys.executable, "-P", "-m", "everypage_tasks", "worker", str(threads)]


def check_outside_redis(services: Services) -> None:
    """Before anything is started on it, or stored for it."""
    if not services.settings.embedded:
        services.check_redis()


@contextmanager
def running_stack(
    services: Services,
    config: WorkerConfig,
    *,
    recrawls: bool = False,
    own_writer: AbstractContextManager[None] | None = None,
) -> Iterator[Stack]:
    """Without `recrawls`, no scheduled pass replaces the one that is being audited or exported.

    `own_writer` runs the writer in this process, which saves the memory of another.
    """
    checks = [check for check in CHECKS if recrawls or check.name != "recrawls"]
    settings = services.settings
    check_outside_redis(services)
    env = {"EVERYPAGE_DIR": str(settings.dir), "EVERYPAGE_BATCH": str(settings.batch)}
    writer = Role("writer", [sys.executable, "-P", "-m", "everypage", "writer"], env)
    roles = [] if own_writer else [writer]
    for number in range(1, config.workers + 1):
        command = worker_command(config.threads)
        roles.append(Role(f"worker-{number}", command, env, on_exit=partial(_reap_after, services)))
    services.workers_started_at = time.monotonic() if config.workers else None
    seal = partial(seal_shards, services)
    with Stack(settings, roles, around_roles=own_writer, before_redis_stops=seal) as stack:
        services.check_redis()
        with scheduling(services, checks, after_seconds=_SCHEDULER_DELAY_SECONDS):
            yield stack


def _reap_after(services: Services, pid: int) -> None:
    """Put a dead worker's URLs back at once. In a thread, as the supervisor must not wait."""

    def reap() -> None:
        for shard in services.shards:
            with suppress(*TRANSIENT_ERRORS):  # the other workers find out in a few seconds
                presence.reap_exited(shard, node_name_prefix(pid))

    threading.Thread(target=reap, name="reaper", daemon=True).start()


@contextmanager
def as_a_role(settings: Settings, threads: int = 8) -> Iterator[Services]:
    """Waits for Redis and SQL. Without a supervisor, it keeps the embedded Redis running too."""
    supervised = watch_parent()
    with (
        when_services_answer(settings, partial(_open_services, settings, threads)) as services,
        nullcontext() if supervised else with_redis(services),
    ):
        when_services_answer(settings, services.check_redis)
        yield services


def _open_services(settings: Settings, threads: int) -> Services:
    try:
        return Services(settings, threads=threads)
    except OSError as error:
        raise Unavailable(f"Cannot use {settings.dir}: {error.strerror}.") from None


@contextmanager
def with_redis(services: Services) -> Iterator[None]:
    """For a command that needs Redis but no workers."""
    with embedded_redis(services.settings, before_redis_stops=partial(seal_shards, services)):
        yield


def check_stack(services: Services, stack: Stack) -> None:
    """An embedded Redis gives way to another, as it mostly comes of a forgotten variable."""
    stack.check()
    if services.settings.embedded and services.settings.database_url:
        with suppress(*TRANSIENT_ERRORS):
            if any(has_rival(services, shard) for shard in services.shards):
                raise Unavailable(RIVAL)


def follow_to_end(
    services: Services,
    stack: Stack,
    job_id: int,
    on_status: Callable[[JobStatus], None] = lambda _: None,
    on_trouble: Callable[[str], None] = lambda _: None,
) -> JobStatus:
    """Waits through outages: the crawl goes on when the service is back."""
    while True:
        check_stack(services, stack)
        try:
            status = job_status(services, job_id)
            if status.stored.finished_at:
                return status
            if status.login_failure:
                raise Unavailable(status.login_failure)
            on_status(status)
            if status.counts["waiting"] > _FAR_FROM_THE_END:
                time.sleep(_POLL_SECONDS)
        except TRANSIENT_ERRORS as error:
            on_trouble(describe_outage(services.settings, error))
        time.sleep(_POLL_SECONDS)


def await_sinks(services: Services, stack: Stack, stored: StoredJob) -> None:
    """For a job that has ended. What a failing sink lacks waits in SQL for the next stack."""
    if stored.job.sinks:
        from everypage.export.sinks.waiting import wait_for_delivery

        wait_for_delivery(services, stored, partial(check_stack, services, stack))


def deliver_the_rest(services: Services, stored: StoredJob) -> None:
    """Runs a stack without workers, if the sinks of a job that has ended are behind."""
    if stored.finished_at and any(lag.is_behind for lag in sinks_of(services, stored)):
        with running_stack(services, WorkerConfig(workers=0)) as stack:
            await_sinks(services, stack, stored)
