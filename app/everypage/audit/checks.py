"""The periodic checks. APScheduler and Celery beat both run this one list."""

from typing import NamedTuple


class Check(NamedTuple):
    name: str
    every_seconds: float
    # `module:function`, imported when it first runs. It takes the Services, is safe to run twice,
    # and returns a report as plain JSON, or None if there is nothing to tell.
    target: str


CHECKS: list[Check] = [
    Check("deletions", 600, "everypage.jobs.deletion:finish_deletions"),
    Check("recrawls", 5, "everypage.jobs.recrawl:start_due_passes"),
    Check("history", 3600, "everypage.jobs.recrawl:expire_history"),
]
