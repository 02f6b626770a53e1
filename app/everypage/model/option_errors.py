"""Turns a failed validation into lines that name the key and suggest the right one."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

_MAX_PROBLEMS = 10
_EXPECTED = {
    "missing": "this key is required",
    "tuple_type": "expected a list",
    "dict_type": "expected a table",
    "model_type": "expected a table",
    "string_type": "expected text in quotes",
    "int_parsing": "expected a whole number, with no unit",
}
# By key, in place of the regex that its value does not match.
_PATTERNS = {
    "name": "a rule's name is up to 40 letters, digits, underscores and dashes",
    "template": "needs {} where the value goes",
}
# What other crawlers call an option.
_OTHER_NAMES = {
    "url": "seeds",
    "urls": "seeds",
    "start_urls": "seeds",
    "depth": "max_depth",
    "depth_limit": "max_depth",
    "limit": "max_pages",
    "concurrency": "host_concurrency",
    "crawl_delay": "delay",
    "download_delay": "delay",
    "wait": "delay",
    "schedule": "every",
    "cron": "every",
    "allow": "include",
    "deny": "exclude",
    "selector": "select",
    "css": "select",
    "xpath": "select",
    "pattern": "match",
}


def explain(error: ValidationError, model: type[BaseModel], other_keys: Sequence[str] = ()) -> str:
    """One line a problem, without the values given. `other_keys` are valid beside the model's."""
    top_keys = [*model.model_fields, *other_keys]
    lines = []
    for problem in error.errors(include_input=False, include_url=False)[:_MAX_PROBLEMS]:
        location = problem["loc"]
        if problem["type"] == "extra_forbidden":
            keys = _keys_at(model, location[:-1]) if len(location) > 1 else top_keys
            message = "unknown key" + _advice(location, keys, top_keys)
        else:
            message = _message(problem, top_keys)
        lines.append(f"{_path(location)}: {message}" if location else message)
    return "\n".join(lines)


def _message(problem: Mapping[str, Any], top_keys: Sequence[str]) -> str:
    match problem["type"], problem["loc"]:
        case "string_pattern_mismatch", (*_, key) if key in _PATTERNS:
            return _PATTERNS[key]
        case "string_type", ("fields", _):
            return "expected a selector in quotes; `type`, `many` and the like need an [[extract]]"
        case "model_type", ("extract", _, "fields", key):
            return "expected a selector or a table" + (_misplaced(key) if key in top_keys else "")
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should", 1)
    return _EXPECTED.get(problem["type"], message)


def _advice(location: Sequence[int | str], keys: Sequence[str], top_keys: Sequence[str]) -> str:
    key = str(location[-1]).lower().replace("-", "_")
    if location[0] == "hosts" and "." not in str(location[1]) and not _closest(key, keys):
        return '; put a host\'s name in quotes, as in [hosts."shop.example"]'
    if len(location) > 1 and key in top_keys and key not in keys:
        return _misplaced(key)
    if closest := _closest(key, keys):
        return f"; did you mean {closest}?"
    return f"; the keys here are {', '.join(keys)}"


def _misplaced(key: str) -> str:
    return f"; {key} belongs to the whole job, so move it above the first [table]"


def _closest(key: str, keys: Sequence[str]) -> str | None:
    if _OTHER_NAMES.get(key) in keys:
        return _OTHER_NAMES[key]
    return next(iter(difflib.get_close_matches(key, keys, n=1)), None)


def _keys_at(model: type[BaseModel], location: Iterable[int | str]) -> list[str]:
    """The keys of the table that `location` leads to."""
    kind: Any = model
    for step in location:
        kind = next(_containers(kind), None)
        if get_origin(kind):
            kind = get_args(kind)[1 if get_origin(kind) is dict else 0]
        elif kind and step in kind.model_fields:
            kind = kind.model_fields[step].annotation
    table = next(_containers(kind), None)
    return list(getattr(table, "model_fields", ()))


def _containers(kind: Any) -> Iterator[Any]:
    """The models, lists and tables inside unions and annotations."""
    if get_origin(kind) in (dict, tuple, list) or hasattr(kind, "model_fields"):
        yield kind
    else:
        for argument in get_args(kind):
            yield from _containers(argument)


def _path(location: Iterable[int | str]) -> str:
    """`extract[2].fields.title`, counting from 1."""
    path = ""
    for step in location:
        if isinstance(step, int):
            path += f"[{step + 1}]"
        else:
            path += f".{step}" if re.fullmatch(r"[\w-]+", step) else f".{step[:80]!r}"
    return path.removeprefix(".")
