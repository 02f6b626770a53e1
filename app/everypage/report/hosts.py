"""How each host was treated: a record to show a site's owner."""

from collections.abc import Iterator, Sequence

from everypage.crawl.services import Services
from everypage.frontier.hosts import HostRecord, latest_hosts
from everypage.report.columns import aligned
from everypage.report.terminal import spoken_duration

__all__ = ["HostRecord", "host_lines", "host_records"]

_HEADINGS = ("HOST", "REQUESTS", "RATE", "DELAY", "SMALLEST GAP", "MOST AT ONCE", "BACK-OFF")


def host_records(services: Services, limit: int = 100) -> list[HostRecord]:
    """The hosts asked most recently, by any job. None while Redis is not running."""
    records = services.if_redis_is_up(
        lambda: [each for shard in services.shards for each in latest_hosts(shard, limit)]
    )
    return sorted(records or [], key=lambda each: -each.last_request_ms)[:limit]


def host_lines(records: Sequence[HostRecord]) -> Iterator[str]:
    rows = [
        (
            each.host,
            f"{each.requests:,}",
            "-" if each.rate is None else f"{float(f'{each.rate:.3g}'):,g}/s",
            f"{each.delay_ms:,} ms",
            "-" if each.smallest_gap_ms is None else f"{each.smallest_gap_ms:,} ms",
            str(each.most_at_once),
            _back_off(each),
        )
        for each in records
    ]
    return aligned([_HEADINGS, *rows])


def _back_off(record: HostRecord) -> str:
    parts = [f"{record.back_off_ms:,} ms"] if record.back_off_ms else []
    if record.held_ms:
        parts.append(f"held for {spoken_duration(record.held_ms / 1000)}")
    return f"{', '.join(parts)} ({record.reason})".strip() if record.reason else "-"
