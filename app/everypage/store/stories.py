"""What SQL knows of one URL: its attempts, its ancestors, and the pages that link to it."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from everypage.model.entry import Run
from everypage.model.links import MARK_BYTES, verdict_of
from everypage.model.reason import Verdict
from everypage.store.schema import attempts, contents, urls
from everypage.store.statements import AnyRow, in_run

_MAX_ANCESTORS = 1000
_PAGES_PER_STEP = 20_000


class Mention(NamedTuple):
    page: AnyRow
    verdict: Verdict


def attempts_at(connection: Connection, url_id: int) -> Sequence[AnyRow]:
    of_url = select(attempts).where(attempts.c.url_id == url_id)
    return connection.execute(of_url.order_by(attempts.c.id)).all()


def ancestors(connection: Connection, run: Run, parent: bytes | None) -> list[str]:
    """The URLs from the seed down to `parent`."""
    chain: dict[bytes, str] = {}
    while parent and parent not in chain and len(chain) < _MAX_ANCESTORS:
        this_row = (in_run(urls, run), urls.c.fingerprint == parent)
        if not (
            row := connection.execute(select(urls.c.url, urls.c.parent).where(*this_row)).first()
        ):
            break
        chain[parent], parent = row.url, row.parent
    return list(reversed(chain.values()))


def first_mention(connection: Connection, run: Run, fingerprint: bytes) -> Mention | None:
    """The first page that links to a URL. Links have no index, so this reads the whole pass."""
    last = connection.scalar(select(func.max(urls.c.cursor_number)).where(in_run(urls, run)))
    first = connection.scalar(select(func.min(urls.c.cursor_number)).where(in_run(urls, run)))
    for start in range(first or 0, (last or 0) + 1, _PAGES_PER_STEP):
        page = connection.execute(
            select(urls.c.url, urls.c.parent, contents.c.link_marks)
            .join(contents, contents.c.url_id == urls.c.id)
            .where(in_run(urls, run))
            .where(urls.c.cursor_number.between(start, start + _PAGES_PER_STEP - 1))
            .where(func.instr(contents.c.link_marks, fingerprint) > 0)
            .order_by(urls.c.cursor_number)
            .limit(1)
        ).first()
        if page:
            at = page.link_marks.index(fingerprint)
            return Mention(page, verdict_of(page.link_marks[at : at + MARK_BYTES]))
    return None
