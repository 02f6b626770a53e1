"""What webhooks are told. An event's key is unique, so seeing it twice sends it once."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, func, select, update

from everypage.model.entry import Run
from everypage.store.schema import notices, passes, reports
from everypage.store.statements import AnyRow, to_json, upsert, utc_now


def is_noted(connection: Connection, job_id: int, event_key: str) -> bool:
    this = (notices.c.job_id == job_id, notices.c.event_key == event_key)
    return connection.scalar(select(notices.c.id).where(*this)) is not None


def add_notice(connection: Connection, job_id: int, event_key: str, body: object) -> None:
    row = {"job_id": job_id, "event_key": event_key, "body": to_json(body), "due_at": utc_now()}
    upsert(connection, notices, [row], key=("job_id", "event_key"))


def due_notices(connection: Connection, job_id: int, by: datetime) -> Sequence[AnyRow]:
    due = select(notices).where(notices.c.due_at <= by, notices.c.job_id == job_id)
    return connection.execute(due.order_by(notices.c.id)).all()


def take_notice(connection: Connection, notice: AnyRow, next_try_at: datetime | None) -> bool:
    """Only one sender wins a try. If it dies, the next try is already set."""
    untaken = update(notices).where(notices.c.id == notice.id, notices.c.tries == notice.tries)
    taken = connection.execute(untaken.values(tries=notice.tries + 1, due_at=next_try_at))
    return taken.rowcount == 1


def set_due(connection: Connection, notice: AnyRow, at: datetime | None) -> None:
    connection.execute(update(notices).where(notices.c.id == notice.id).values(due_at=at))


def lately_finished(connection: Connection, run: Run, since: datetime) -> Sequence[AnyRow]:
    """This pass and the one before, which a schedule may have replaced at once."""
    of_job = (passes.c.job_id == run.job_id, passes.c.pass_number >= run.pass_number - 1)
    return connection.execute(select(passes).where(*of_job, passes.c.finished_at > since)).all()


def last_good_audit(connection: Connection, job_id: int, kind: str) -> int:
    """Its id, or 0."""
    good = (reports.c.job_id == job_id, reports.c.kind == kind, reports.c.ok)
    return connection.scalar(select(func.max(reports.c.id)).where(*good)) or 0
