"""Log lines on standard error: readable by default, or one JSON object each."""

import json
import logging
import sys
import time
from functools import lru_cache

from everypage.settings import Settings, mask_passwords
from everypage.terminal import printable

# At their INFO level they would add several lines to each attempt's one.
_CHATTY = ("celery", "kombu", "apscheduler")


def configure_logging(settings: Settings, *, at_least: int = logging.DEBUG) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_formatter(settings))
    level = max(logging.getLevelNamesMapping()[settings.log_level.upper()], at_least)
    logging.basicConfig(level=level, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _CHATTY:
        logging.getLogger(name).setLevel(level if level == logging.DEBUG else logging.WARNING)


def format_logs(settings: Settings) -> None:
    """For a process whose levels and handlers another program has set up, as `celery` does."""
    for handler in logging.getLogger().handlers:
        handler.setFormatter(_formatter(settings))


def _formatter(settings: Settings) -> logging.Formatter:
    return _Json() if settings.log_format == "json" else _Text()


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        event = getattr(record, "event", {})
        facts = "".join(
            [
                f" {name}={_quoted(value) if isinstance(value, str) and ' ' in value else value}"
                for name, value in event.items()
                if value is not None
            ]
        )
        line = printable(f"{_time(record)} {record.levelname} {record.getMessage()}{facts}")
        if record.exc_info:
            lines = self.formatException(record.exc_info).splitlines()
            line = "\n".join([line, *map(printable, lines)])
        return _masked(line)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {"time": _time(record), "level": record.levelname.lower()}
        entry["message"] = _masked(record.getMessage())
        if record.exc_info:
            entry["exception"] = _masked(self.formatException(record.exc_info))
        for name, value in getattr(record, "event", {}).items():
            entry[name] = _masked(value) if isinstance(value, str) else value
        return json.dumps(entry)


def _quoted(text: str) -> str:
    """So that a server's words cannot pass for further facts."""
    return json.dumps(text, ensure_ascii=False)


def _time(record: logging.LogRecord) -> str:
    return f"{_second(int(record.created))}.{int(record.msecs):03d}Z"


@lru_cache(maxsize=1)
def _second(timestamp: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(timestamp))


def _masked(text: str) -> str:
    return mask_passwords(text) if "@" in text or "password=" in text else text
