"""Lengths of time as people write them: `500ms`, `10m`, `1h30m`, `90 days`."""

import math
import re

from everypage.model.errors import BadInput

_UNIT_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        0.001: "ms millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86_400: "d day days",
        604_800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_PART = re.compile(r"(\d{1,15}(?:\.\d+)?|\.\d+)\s*([A-Za-z]+)\s*", re.ASCII)
_EXAMPLES = 'such as "500ms", "30s", "10m", "6h" or "90d"'

# A century. Times are kept as milliseconds in Lua, whose JSON holds 14 digits.
MAX_SECONDS = 100 * 365 * 86_400


def parse_duration(text: str) -> float:
    """Seconds in `text`, where every number has a unit."""
    text = text.strip()
    seconds, position = 0.0, 0
    while part := _PART.match(text, position):
        # "6M" is months to some and minutes to others.
        if part[2] == "M" or part[2].lower() not in _UNIT_SECONDS:
            break
        seconds += float(part[1]) * _UNIT_SECONDS[part[2].lower()]
        position = part.end()
    if not text or position < len(text):
        raise BadInput(f"{text[:40]!r} is not a duration with a unit, {_EXAMPLES}")
    return _within_range(seconds)


def parse_seconds(value: object) -> float:
    """Seconds in a duration, or in a plain number, which counts as seconds."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise BadInput(f"expected seconds or a duration, {_EXAMPLES}")
    try:
        seconds = float(value)
    except OverflowError:
        seconds = math.inf
    except ValueError:
        return parse_duration(str(value))
    return _within_range(seconds)


def _within_range(seconds: float) -> float:
    if not 0 <= seconds <= MAX_SECONDS:
        raise BadInput("a duration must be between 0 and 100 years")
    return seconds
