"""Rewrites options spelled like flags (`max-depth`, `no_body`, `header`) as a Job's own keys."""

from collections.abc import Mapping
from typing import Any

from everypage.model.errors import BadInput

_PLURALS = {
    "header": "headers",
    "cookie": "cookies",
    "field": "fields",
    "seed": "seeds",
    "drop_param": "drop_params",
    "content_type": "content_types",
    "allow_trap": "allow_traps",
}
_NEGATIONS = {"no_body": "body", "no_sitemaps": "sitemaps"}
_CHOICES = ("scope", "dedupe", "polite_by")
# Tables that may be given as lines: what parts name from value, and an example.
_PAIRS = {
    "headers": (":", "Name: value"),
    "cookies": ("=", "name=value"),
    "fields": ("=", "name=h1"),
}


def respell(options: Mapping[str, Any], *, once_each: bool = False) -> dict[str, Any]:
    """Leaves out values of None. Under two spellings, tables are joined and the later value wins.

    With `once_each`, as for a file, two values for one option are an error instead.
    """
    respelled: dict[str, Any] = {}
    for typed, value in options.items():
        key = str(typed).lstrip("-").replace("-", "_").lower()
        key = _PLURALS.get(key, key)
        if key in _NEGATIONS and value is not None:
            if not isinstance(value, bool):
                raise BadInput(f"{typed}: expected true or false")
            key, value = _NEGATIONS[key], False if value else None
        if value is None:
            continue
        if key in _PAIRS:
            value = _joined(key, respelled.get(key, {}), _table(key, value))
        elif once_each and key in respelled:
            raise BadInput(f"{typed}: {key} is already set under another spelling")
        elif key == "hosts" and isinstance(value, Mapping):
            value = {
                host: respell(rule, once_each=once_each) if isinstance(rule, Mapping) else rule
                for host, rule in value.items()
            }
        elif key in _CHOICES and isinstance(value, str):
            value = value.strip().lower()
        respelled[key] = value
    return respelled


def _joined(key: str, earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    if key == "headers":  # their names ignore case
        replaced = {name.lower() for name in later}
        earlier = {name: value for name, value in earlier.items() if name.lower() not in replaced}
    return earlier | later


def _table(key: str, value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    separator, example = _PAIRS[key]
    problem = BadInput(f'{key}: expected a table, or text such as "{example}"')
    lines = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(line, str) for line in lines):
        raise problem
    if key == "cookies":  # as copied from a browser: "a=1; b=2"
        lines = [pair for line in lines for pair in line.split(";") if pair.strip()]
    table: dict[str, Any] = {}
    for line in lines:
        name, found, text = line.partition(separator)
        if not found or not name.strip():
            raise problem
        table = _joined(key, table, {name.strip(): text.strip()})
    return table
