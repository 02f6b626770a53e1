"""The drift alarm: fields that a host's pages have stopped filling."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from everypage.crawl.services import Services
from everypage.model.extract import PAGE_RULE
from everypage.model.stored import StoredJob
from everypage.policy.drift import fall_in
from everypage.store.fills import FieldTally, read_tallies
from everypage.store.pages import iso_time

_MAX_TALLIES = 1000


@dataclass(frozen=True)
class DriftAlarm:
    field: str  # `RULE.FIELD`, or only the name of a `--field`
    host: str
    since: datetime
    usual_rate: float
    rate: float
    sample_urls: list[str]

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"since": iso_time(self.since), "message": self.line()}

    def line(self) -> str:
        return (
            f"Drift: {self.field} on {self.host} fell from {self.usual_rate:.0%} to "
            f"{self.rate:.0%} filled, since {self.since:%Y-%m-%d %H:%M:%S} UTC. "
            f"It is missing from {', '.join(self.sample_urls)}"
        )


@dataclass(frozen=True)
class FillRate:
    field: str
    host: str
    pages: int
    filled: int

    @property
    def rate(self) -> float:
        return self.filled / self.pages


def drift_alarms(services: Services, stored: StoredJob) -> list[DriftAlarm]:
    """At most one for a field and host, oldest first."""
    alarms = [
        DriftAlarm(
            _name(field),
            host,
            fall.since,
            round(fall.usual_rate, 3),
            round(fall.rate, 3),
            fall.samples,
        )
        for host, field, tally in _tallies(services, stored, fallen=True)
        if (fall := fall_in(tally))
    ]
    first: dict[tuple[str, str], DriftAlarm] = {}
    for alarm in sorted(alarms, key=lambda each: (each.since, -each.usual_rate, each.field)):
        first.setdefault((alarm.field, alarm.host), alarm)
    return list(first.values())


def fill_rates(services: Services, stored: StoredJob) -> list[FillRate]:
    rates = (
        FillRate(_name(field), host, tally.pages, tally.filled)
        for host, field, tally in _tallies(services, stored, fallen=False)
        if tally.pages
    )
    return sorted(rates, key=lambda each: (each.host, each.field))


def _tallies(services: Services, stored: StoredJob, *, fallen: bool) -> list[FieldTally]:
    return services.database.read(
        lambda sql: read_tallies(sql, stored.run, fallen=fallen, limit=_MAX_TALLIES)
    )


def _name(label: str) -> str:
    return label.removeprefix(f"{PAGE_RULE}.")
