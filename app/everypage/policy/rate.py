"""Slows a host that shows strain, and lets it recover.

A note names the gap that it wants, worked out from what its claim knew. So requests that were in
flight together ask for the same gap, and a burst of refusals slows the host once.
"""

from everypage.model.host import HostHealth, HostNote

_FIRST_GAP_MS = {429: 40, 503: 20}
_MAX_GAP_MS = 60_000
# Refused again this soon after slowing, we are far too fast rather than a little.
_SOON_MS = 2000
_BIG_STEP, _SMALL_STEP = 1.5, 1.12
_MIN_PAUSE_MS, _MAX_PAUSE_MS = 250, 2000
_SLOW_LATENCY_MS = 1000


def note_overload(note: HostNote, http_status: int | None, host: HostHealth) -> None:
    """Add to a failure's note what a 429 or a 503 calls for."""
    if http_status not in _FIRST_GAP_MS:
        return
    # Unbroken refusals tell of a used-up allowance or an outage, and nothing new about the rate.
    if not (host.streak and host.slow_ms):
        soon = http_status == 429 and host.calm_ms < _SOON_MS + 3 * host.delay_ms
        gap_ms = round(host.delay_ms * (_BIG_STEP if soon else _SMALL_STEP))
        note.slow_to_ms = min(max(gap_ms, _FIRST_GAP_MS[http_status]), _MAX_GAP_MS)
        note.slow_reason = str(http_status)
    if http_status == 429 and note.hold_ms is None:
        note.pause_ms = min(_MIN_PAUSE_MS * (1 + host.streak // 2), _MAX_PAUSE_MS)
        note.pause_reason = "429"


def note_for_success(latency_ms: int, host: HostHealth) -> HostNote:
    """Only good answers ease a slowed host, so quick errors never raise its rate."""
    note = HostNote(sent=True, latency_ms=latency_ms)
    struggling_ms = max(_SLOW_LATENCY_MS, 3 * host.usual_latency_ms)
    if min(latency_ms, host.latency_ms) > struggling_ms:
        # Half the rate that its slots would give at this latency.
        note.slow_to_ms = min(2 * host.latency_ms // host.concurrency, _MAX_GAP_MS)
        note.slow_reason = "latency"
    elif host.slow_ms:
        # Gently at first, as the rate just above this one was too much.
        note.ease = 1 - min(0.1, host.calm_ms / 1e6 * min(max(host.slow_ms / 100, 0.5), 2))
    return note
