"""Assembles the Lua scripts: shared fragments and key names are put in front of each.

A script whose header names no KEYS works on one shard. It is given that shard's `meta` and
`absent`, and reaches the others through the `key_NAME` functions, which keys.py describes.
"""

import re
from functools import cache
from importlib.resources import files
from string import Formatter

from everypage.frontier.keys import SHARD_KEYS, WORK_CHANNEL

_INCLUDE = re.compile(r"^-- Includes: (.+)$", re.MULTILINE)
# Finishing and reaping must go on when Redis is full; our own watermark limits growth.
_HEADER = "#!lua flags=allow-oom"


@cache
def script_source(name: str) -> str:
    body = "\n".join(_with_includes(name, set()))
    used = sorted(set(re.findall(r"\bkey_(\w+)\(", body)))
    prelude = [
        "local PREFIX = string.sub(KEYS[1], 1, -#'meta' - 1)",
        f"local WORK_CHANNEL = '{WORK_CHANNEL}'",
        *(_key_function(key) for key in used),
    ]
    return "\n".join([_HEADER, *prelude, body])


def _with_includes(name: str, included: set[str]) -> list[str]:
    source = files("everypage.frontier").joinpath(f"lua/{name}.lua").read_text()
    parts = []
    for line in _INCLUDE.findall(source):
        for fragment in line.split(", "):
            if fragment not in included:
                included.add(fragment)
                parts += _with_includes(f"shared/{fragment}", included)
    return [*parts, source]


def _key_function(name: str) -> str:
    pieces, parameters = ["PREFIX"], []
    for literal, parameter, _, _ in Formatter().parse(SHARD_KEYS[name]):
        pieces.append(f"'{literal}'")
        if parameter:
            pieces.append(parameter)
            parameters.append(parameter)
    return f"local function key_{name}({', '.join(parameters)}) return {' .. '.join(pieces)} end"
