"""Checks of the ledger by itself: its totals, its key, and each row's own consistency."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import groupby

from everypage.audit.partitions import Partition
from everypage.audit.problems import MOST_KEPT, Findings, Kind, Problem
from everypage.model.entry import Run
from everypage.model.reason import FINAL_STATUSES, Reason, Status
from everypage.model.url import fingerprint
from everypage.store import evidence
from everypage.store.database import Database
from everypage.store.schema import IN_FRONTIER, UNLOADED
from everypage.store.statements import AnyRow

_ROWS_PER_STEP = 5000
_STATUS_OF_REASON = {
    **dict.fromkeys((Reason.OK, Reason.REDIRECT, Reason.NOT_MODIFIED), Status.SUCCESS),
    **dict.fromkeys(
        (Reason.HTTP_ERROR, Reason.TIMEOUT, Reason.DNS, Reason.CONNECTION, Reason.POISON),
        Status.FAILED,
    ),
    **dict.fromkeys((Reason.ROBOTS, Reason.TRAP, Reason.CANCELLED), Status.SKIPPED),
}


def check_totals(database: Database, run: Run, findings: Findings) -> Counter[str]:
    """Returns the rows by status."""
    rows, totals = database.read(lambda sql: evidence.rows_and_totals(sql, run))
    for status in sorted(rows.keys() | totals.keys()):
        if rows[status] != totals[status]:
            detail = f"{rows[status]} rows are {status}, but the totals say {totals[status]}"
            findings.add(Problem(Kind.TOTALS_MISMATCH, None, detail))
    return rows


def check_key(database: Database, run: Run, findings: Findings) -> None:
    if not database.read(evidence.has_key_index):
        detail = f"the unique index {evidence.KEY_INDEX} is gone, so SQL would accept a double"
        findings.add(Problem(Kind.MISSING_INDEX, None, detail))
    doubled = database.read(lambda sql: evidence.doubled_rows(sql, run, MOST_KEPT))
    # The first of each group is the one to keep: a result, if any has one.
    in_order = sorted(doubled, key=lambda row: (row.fingerprint, row.queue is not None, row.id))
    for _, (kept, *extras) in groupby(in_order, key=lambda row: row.fingerprint):
        for row in extras:
            detail = f"row {row.id} doubles row {kept.id}"
            findings.add(Problem(Kind.DUPLICATE, row.url, detail, row_id=row.id))


def checked_rows(
    database: Database, run: Run, partition: Partition, findings: Findings
) -> Iterator[Sequence[AnyRow]]:
    """The partition's rows, a step at a time. A row is read whole, so one look is proof."""
    after = partition.low
    step = partial(evidence.rows_between, run=run, below=partition.high, limit=_ROWS_PER_STEP)
    while rows := database.read(partial(step, after=after)):
        sound = []
        for row in rows:
            key, url, status, queue, reason, _, cursor_number, _ = row
            if key != fingerprint(url):
                findings.add(_misfiled(database, run, row))
                continue
            if detail := _contradiction(status, queue, reason, cursor_number is not None):
                findings.add(Problem(Kind.STATUS_MISMATCH, url, detail, key))
            sound.append(row)
        yield sound
        after = rows[-1].fingerprint


@cache
def _contradiction(status: str, queue: int | None, reason: Reason, has_result: bool) -> str | None:
    if status == Status.WAITING:
        is_queued = queue in (IN_FRONTIER, UNLOADED)
        return None if is_queued else "its row is waiting, but not marked for any queue"
    if status not in FINAL_STATUSES:
        return f"its row has the status {status!r}"
    if queue is not None:
        return f"its row is {status}, but still marked for a queue"
    if not (has_result and reason):
        return f"its row is {status}, but has no result"
    if _STATUS_OF_REASON.get(reason, status) != status:
        return f"its row is {status}, but with the reason {reason}"
    return None


def _misfiled(database: Database, run: Run, row: AnyRow) -> Problem:
    if proper := database.read(lambda sql: evidence.rows_of(sql, run, [fingerprint(row.url)])):
        detail = f"row {row.id} doubles row {proper[0].id} under another fingerprint"
        return Problem(Kind.DUPLICATE, row.url, detail, row_id=row.id)
    detail = f"the fingerprint of row {row.id} is not that of its URL"
    return Problem(Kind.WRONG_FINGERPRINT, row.url, detail, row_id=row.id)
