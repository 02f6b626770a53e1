"""Reads the text files that users write: seed lists, job files and proxy lists."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from everypage.model.errors import BadInput

Source = Path | Literal["-"]

MAX_LINE_CHARACTERS = 2**20
_FIX = 'save it as UTF-8 (in Excel, as "CSV UTF-8")'


def source_name(source: Source) -> str:
    return "standard input" if str(source) == "-" else str(source)


def read_lines(source: Source) -> Iterator[str]:
    """Stream the lines of a UTF-8 file, each line ending read as a newline. "-" is stdin."""
    name = source_name(source)
    is_stdin = str(source) == "-"
    try:
        with open(
            sys.stdin.fileno() if is_stdin else source, encoding="utf-8-sig", closefd=not is_stdin
        ) as file:
            while line := file.readline(MAX_LINE_CHARACTERS):
                if "\0" in line:
                    raise BadInput(f"{name} holds NUL bytes, so it is not plain text: {_FIX}")
                if len(line) == MAX_LINE_CHARACTERS:
                    raise BadInput(f"{name} has a line of over {MAX_LINE_CHARACTERS:,} characters")
                yield line
    except UnicodeDecodeError:
        raise BadInput(f"{name} is not UTF-8 text: {_FIX}") from None
    except OSError as error:
        raise BadInput(f"cannot read {name}: {error.strerror or error}") from None
