"""When a job is crawled again: after an interval, or at the times that five cron fields name."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from everypage.model.duration import parse_duration
from everypage.model.errors import BadInput

_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_WEEKDAY_RANGE = re.compile(r"(?:\*|([0-7])(?:-([0-7]))?)(?:/([1-7]))?")


def is_cron(every: str) -> bool:
    return len(every.split()) == 5


@lru_cache(maxsize=1024)
def next_start(every: str, zone: str | None, last_start: datetime) -> datetime:
    """Both times are in UTC, without a zone. Cron fields are read in `zone`, by default UTC."""
    if not is_cron(every):
        return last_start + timedelta(seconds=parse_duration(every))
    after = last_start.replace(tzinfo=UTC, microsecond=0) + timedelta(seconds=1)
    try:
        triggers = _triggers(every, zone or "UTC")
    except ValueError as error:
        raise BadInput(f"{every[:60]!r} is not a cron schedule: {error}") from None
    times: list[datetime] = [
        at for each in triggers if (at := each.get_next_fire_time(None, after))
    ]
    if not times:
        raise BadInput(f"the cron schedule {every[:60]!r} names a day that never comes")
    return min(at.astimezone(UTC) for at in times).replace(tzinfo=None)


def _triggers(every: str, zone: str) -> list[Any]:
    from apscheduler.triggers.cron import CronTrigger

    minute, hour, day, month, weekday = every.split()
    days = {"day": day, "day_of_week": _named_weekdays(weekday)}
    # When both kinds of day are given, cron takes either, and APScheduler wants both.
    either = not day.startswith("*") and not weekday.startswith("*")
    choices = [{name: value} for name, value in days.items()] if either else [days]
    return [
        CronTrigger(minute=minute, hour=hour, month=month, timezone=zone, **choice)
        for choice in choices
    ]


def _named_weekdays(field: str) -> str:
    """Cron counts from Sunday, which is 0 and 7. APScheduler counts from Monday."""
    numbered = re.sub(r"(?<!sun)-sun", "-7", field.lower())
    for number, name in enumerate(_WEEKDAYS):
        numbered = numbered.replace(name, str(number))
    names = []
    for part in numbered.split(","):
        if not (match := _WEEKDAY_RANGE.fullmatch(part)):
            raise ValueError(f"{field!r} does not name weekdays, which are 0 to 7 or sun to sat")
        first = int(match[1] or 0)
        last = int(match[2] or (7 if match[3] or not match[1] else first))
        if last < first:
            raise ValueError(f"the weekdays {field!r} run backwards")
        names += [_WEEKDAYS[day % 7] for day in range(first, last + 1, int(match[3] or 1))]
    return ",".join(dict.fromkeys(names))
