"""Runs a check once in its period, however many schedulers and beats ask."""

from pkgutil import resolve_name
from typing import Any

from everypage.audit.checks import Check
from everypage.crawl.services import Services
from everypage.frontier import nodes
from everypage.frontier.keys import lock_key
from everypage.frontier.locks import Lock, take_turn
from everypage.store.reports import add_report

# A little short of the period, so that a lone scheduler whose timer wavers misses no turn.
_TURN_SHARE = 0.9


def run_check(services: Services, check: Check) -> dict[str, Any]:
    """Says whether it `ran`, and gives the `report`, which SQL keeps too."""
    nodes.adopt(services.redis, services.database.id)
    lock = Lock(services.redis, lock_key(f"check:{check.name}"), services.settings.lease_ms)
    if not lock.acquire():
        return {"ran": False}
    try:
        turn_ms = max(1, round(1000 * check.every_seconds * _TURN_SHARE))
        if not take_turn(services.redis, lock_key(f"turn:{check.name}"), turn_ms):
            return {"ran": False}
        report = resolve_name(check.target)(services)
        if report is not None:
            ok = not isinstance(report, dict) or bool(report.get("ok", True))
            services.database.write(lambda sql: add_report(sql, None, check.name, report, ok=ok))
        return {"ran": True, "report": report}
    finally:
        lock.release()
