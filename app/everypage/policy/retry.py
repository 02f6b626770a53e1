"""What a failed attempt means for its URL, and what any attempt means for its host."""

from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from everypage.model.entry import Trail
from everypage.model.host import HostHealth, HostNote
from everypage.model.reason import Reason, Status

DOWN_STREAK = 32  # lua/shared/hosts.lua takes a host for down at the same number
FREE_THROTTLES = 3
MAX_BACK_OFF_MS = 60_000

_OVERLOADED = (429, 503)
_PASSING_CLIENT_ERRORS = (408, 425, 429)
_MIN_SLOW_MS = 20
_MAX_SLOW_MS = 60_000
_SLOW_LATENCY_MS = 1000


@dataclass(frozen=True)
class Failure:
    reason: Reason
    detail: str
    http_status: int | None = None
    latency_ms: int | None = None
    retry_after_ms: int | None = None
    sent: bool = True
    lasting: bool = False  # another attempt would end the same way


class Ruling(NamedTuple):
    status: Status  # WAITING: try again after the back-off
    trail: Trail
    note: HostNote
    back_off_ms: int = 0


def rule_on(failure: Failure, trail: Trail, host: HostHealth, retries: int, luck: float) -> Ruling:
    """`trail` already counts this attempt. `luck` is random, from 0 to 1."""
    if failure.reason == Reason.PRIVATE_ADDRESS:
        return Ruling(Status.SKIPPED, trail, HostNote())
    answered = HostNote(sent=True, latency_ms=failure.latency_ms, hold_ms=failure.retry_after_ms)
    if _is_the_urls_fault(failure):
        return Ruling(Status.FAILED, trail, answered)

    note = answered if failure.reason == Reason.CONTENT_CHECK else _host_note(failure, trail, host)
    if failure.http_status == 429 and trail.throttles < FREE_THROTTLES:
        return Ruling(Status.WAITING, replace(trail, throttles=trail.throttles + 1), note)
    if note.failure and host.streak + note.weight >= DOWN_STREAK:
        # The host is down: this URL was only its probe, and `host_patience` is the limit.
        return Ruling(Status.WAITING, trail, note)
    if trail.failures >= retries:
        return Ruling(Status.FAILED, trail, note)
    charged = replace(trail, failures=trail.failures + 1)
    return Ruling(Status.WAITING, charged, note, back_off_ms(trail.failures, luck))


def back_off_ms(earlier_failures: int, luck: float) -> int:
    longest_ms = min(1000 << min(earlier_failures, 10), MAX_BACK_OFF_MS)
    return round(longest_ms * (1 + luck) / 2)


def note_for_success(latency_ms: int, host: HostHealth) -> HostNote:
    """Only good answers ease a slowed host, so quick errors never raise its rate."""
    note = HostNote(sent=True, latency_ms=latency_ms)
    struggling_ms = max(_SLOW_LATENCY_MS, 3 * host.usual_latency_ms)
    if min(latency_ms, host.latency_ms) > struggling_ms:
        note.slow_to_ms, note.slow_reason = host.latency_ms // host.concurrency, "latency"
    elif host.slow_ms:
        # Gently at first, as the rate just above this one was too much.
        note.ease = 1 - min(0.2, host.calm_ms / 1e6 * max(1, host.slow_ms / 100))
    return note


def _is_the_urls_fault(failure: Failure) -> bool:
    if failure.reason == Reason.HTTP_ERROR and failure.http_status:
        return failure.http_status < 500 and failure.http_status not in _PASSING_CLIENT_ERRORS
    return failure.lasting or failure.reason == Reason.TOO_LARGE


def _host_note(failure: Failure, trail: Trail, host: HostHealth) -> HostNote:
    note = HostNote(
        sent=failure.sent,
        failure=f"{failure.reason} {failure.detail}",
        weight=_weight(failure, trail),
        hold_ms=failure.retry_after_ms,
    )
    if failure.http_status in _OVERLOADED:
        slower_ms = round(host.slow_ms * (2 if host.streak else 1.25))
        note.slow_to_ms = min(max(slower_ms, _MIN_SLOW_MS), _MAX_SLOW_MS)
        note.slow_reason = str(failure.http_status)
    return note


def _weight(failure: Failure, trail: Trail) -> int:
    """How strongly this failure says that the whole host is down."""
    if not failure.sent:
        return DOWN_STREAK
    if trail.attempts > 1:  # a page that failed before says nothing new about the others
        return 0
    points_at_one_page = failure.reason == Reason.BAD_BODY or failure.http_status in (500, 501)
    return 1 if points_at_one_page else 4
