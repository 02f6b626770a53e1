"""Splits lines into rows of cells, so that a stray quote costs only its own line."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

NO_SEPARATOR = "\0"  # read_lines lets none through
_MAX_LINES_IN_A_ROW = 1000


class Row(NamedTuple):
    number: int  # of its first line, from 1
    line: str  # that line, stripped
    cells: list[str]  # stripped; none if a quote never closes


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Leaves out rows whose cells are all empty."""
    source = iter(lines)
    unread: deque[str] = deque()
    number = 0
    while (line := unread.popleft() if unread else next(source, None)) is not None:
        number += 1
        stripped = line.strip()
        taken = [line]
        if '"' not in line or stripped.startswith("# "):
            cells = line.split() if separator == " " else line.split(separator)
        else:
            try:
                cells = _quoted_cells(_row_lines(taken, unread, source), separator, strict=True)
            except csv.Error:
                unread.extendleft(reversed(taken[1:]))
                del taken[1:]
                cells = _loosely_quoted_cells(line, separator)
                if not cells:
                    yield Row(number, stripped, [])
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield Row(number, stripped, cells)
        number += len(taken) - 1


def _row_lines(taken: list[str], unread: deque[str], source: Iterator[str]) -> Iterator[str]:
    """The row's first line, then as many more as an open quote asks for, noted in `taken`."""
    yield taken[0]
    while len(taken) < _MAX_LINES_IN_A_ROW:
        line = unread.popleft() if unread else next(source, None)
        if line is None:
            return
        taken.append(line)
        yield line


def _loosely_quoted_cells(line: str, separator: str) -> list[str]:
    """For text after a closing quote, as in `"a" , "b"`."""
    try:
        return [] if line.count('"') % 2 else _quoted_cells([line], separator, strict=False)
    except csv.Error:
        return []


def _quoted_cells(lines: Iterable[str], separator: str, *, strict: bool) -> list[str]:
    return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict))
