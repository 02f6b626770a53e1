"""The scheduler's role: the periodic checks on APScheduler. Any number may run."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pkgutil import resolve_name

from everypage.audit.checks import CHECKS, Check
from everypage.audit.turns import run_check
from everypage.crawl.pulse import Pulse, new_node_name
from everypage.crawl.services import TROUBLE, Services, describe_trouble
from everypage.model.errors import EverypageError

log = logging.getLogger("everypage")


@contextmanager
def scheduling(
    services: Services, checks: Sequence[Check] = CHECKS, *, after_seconds: float = 0
) -> Iterator[None]:
    """Runs in threads of this process. `after_seconds` spares a short crawl their cost."""
    pulse, stopping = Pulse(services, new_node_name(), "scheduler"), threading.Event()
    arguments = (services, checks, after_seconds, stopping)
    threading.Thread(target=_schedule, args=arguments, name="scheduler", daemon=True).start()
    pulse.duty.start()
    try:
        yield
    finally:
        stopping.set()
        pulse.leave()


def _schedule(
    services: Services, checks: Sequence[Check], after_seconds: float, stopping: threading.Event
) -> None:
    if stopping.wait(after_seconds):
        return
    from apscheduler.executors.debug import DebugExecutor
    from apscheduler.schedulers.background import BackgroundScheduler
    from apscheduler.triggers.interval import IntervalTrigger

    # One after another: threads that import a circular package at once can each see half of it.
    for check in checks:
        resolve_name(check.target)

    def run(check: Check) -> None:
        try:
            run_check(services, check)
        except Exception as error:
            if not stopping.is_set():
                troubled = isinstance(error, TROUBLE)
                why = describe_trouble(services.settings, error) if troubled else error
                is_a_bug = not troubled and not isinstance(error, EverypageError)
                log.warning("Check %s: %s", check.name, why, exc_info=is_a_bug)

    def launch(check: Check) -> None:
        # Python would wait at exit for a pool's threads, and so for a long audit.
        threading.Thread(target=run, args=(check,), name=check.name, daemon=True).start()

    logging.getLogger("apscheduler").setLevel(logging.WARNING)
    scheduler = BackgroundScheduler(timezone=UTC, executors={"default": DebugExecutor()})
    for check in checks:
        trigger = IntervalTrigger(seconds=check.every_seconds, timezone=UTC)
        now = datetime.now(UTC)
        scheduler.add_job(launch, trigger, (check,), next_run_time=now, misfire_grace_time=None)
    scheduler.start()
    stopping.wait()
    scheduler.shutdown(wait=False)
