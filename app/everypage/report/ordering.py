"""`export --order-by`: numbers, then times, then other text, then records without the value."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from everypage.model.errors import BadInput
from everypage.report.formats.table import cell_text
from everypage.store.sorting import SortKey, sorted_on_disk

_NUMBER, _TIME, _TEXT, _MISSING = range(4)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MAX_KEY_CHARS = 1000
_MAX_NAMES_SHOWN = 40


def ordered_by(name: str, records: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """`name` is a field, or else a key of the record, or `meta.KEY` or `fields.KEY`."""

    def keyed() -> Iterator[tuple[SortKey, dict[str, Any]]]:
        values: dict[str, Any] = {}
        known = False
        for record in records:
            values = _named_values(record)
            known |= name in values
            yield _sort_key(values.get(name)), record
        if values and not known:
            names = [each for each in values if not each.startswith("fields.")]
            shown = ", ".join(names[:_MAX_NAMES_SHOWN])
            raise BadInput(f"--order-by: no record has {name!r}. They have: {shown}.")

    return sorted_on_disk(keyed())


def _named_values(record: dict[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = record | record.get("fields", {})
    for group in ("meta", "fields"):
        values |= {f"{group}.{key}": value for key, value in record.get(group, {}).items()}
    return values


def _sort_key(value: Any) -> SortKey:
    if value is None:
        return _MISSING, 0
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return _NUMBER, value
    if isinstance(value, str) and _ISO_DATE.match(value):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value)
            return _TIME, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return _TEXT, cell_text(value)[:_MAX_KEY_CHARS]
