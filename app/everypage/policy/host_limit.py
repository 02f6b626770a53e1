"""What holds one host back."""

from typing import NamedTuple

from everypage.policy.limit_facts import HostFacts


class Limit(NamedTuple):
    kind: str
    sentence: str


def host_limit(host: HostFacts) -> Limit:
    """The rule or trouble that would bind if workers were plenty."""
    name = host.name
    if host.hold_ms:
        wait = _duration(host.hold_ms)
        return Limit("back_off", f"Limited by back-off: {name} asked for {wait} more (Retry-After)")
    if host.robots_retry_ms:
        return Limit("back_off", f"Limited by back-off: the robots.txt of {name} cannot be read")
    if host.down:
        return Limit("back_off", f"Limited by back-off: {name} is failing ({host.failure})")
    if not host.queued:
        if host.open_urls > host.slots:
            return Limit("back_off", f"Limited by back-off: URLs on {name} wait to be retried")
        return Limit("responses", f"Limited by responses: every known URL on {name} is in flight")
    answers_allow_ms = host.latency_ms / host.concurrency
    slots_full = host.slots >= host.concurrency and not host.due_in_ms
    if host.delay_ms and host.delay_ms >= answers_allow_ms and (host.latency_ms or not slots_full):
        return _delay_limit(host)
    rule = (
        "--host-concurrency" if host.concurrency == host.own_concurrency else "another job's rule"
    )
    latency = f", answered in {_duration(host.latency_ms)}" if host.latency_ms else ""
    at_once = f"{host.concurrency} at a time ({rule}){latency}"
    return Limit("host_concurrency", f"Limited by the concurrency on {name}: {at_once}")


def could_start(host: HostFacts) -> bool:
    """Whether a free worker would be given one of its URLs now."""
    waits = host.due_in_ms or host.robots_retry_ms or host.slots >= host.concurrency
    return bool(host.queued and not waits)


def least_seconds_left(host: HostFacts) -> float:
    """Back-off is left out, as it may pass at any moment."""
    gap_ms = max(host.own_delay_ms, host.crawl_delay_ms, host.latency_ms / host.concurrency)
    return (host.open_urls - 1) * gap_ms / 1000


def _delay_limit(host: HostFacts) -> Limit:
    gap = f"{_duration(host.delay_ms)} between requests"
    if host.delay_ms == host.own_delay_ms:
        source = "--delay"
    elif host.delay_ms == host.crawl_delay_ms:
        source = "its robots.txt"
    elif host.delay_ms == host.slow_ms:
        cause = "slow answers" if host.slow_reason == "latency" else f"HTTP {host.slow_reason}"
        return Limit("back_off", f"Limited by back-off: {gap} on {host.name}, after {cause}")
    else:
        source = "another job's rule"
    return Limit("host_delay", f"Limited by the delay on {host.name}: {gap} ({source})")


def _duration(ms: int) -> str:
    if ms < 1000:
        return f"{ms} ms"
    return f"{round(ms / 1000, 1):g} s" if ms < 120_000 else f"{ms / 60_000:,.0f} min"
