"""Recounts the counters that sum up a pass's stored contents, after some of those were lost."""

from collections import Counter
from contextlib import suppress

import msgspec
from sqlalchemy import Connection, select

from everypage.model.entry import Run
from everypage.model.links import count_left_out
from everypage.store.jobs import read_counters
from everypage.store.problems import PROBLEMS
from everypage.store.schema import contents, counters, urls
from everypage.store.statements import in_run, upsert

_PAGES_PER_STEP = 200


def recount_contents(connection: Connection, run: Run) -> None:
    """Links left out, and values that could not be read. It needs the job's lock."""
    stored = read_counters(connection, run)
    totals = Counter({name: 0 for name in stored if name.startswith(("left_out:", PROBLEMS))})
    step = (
        select(urls.c.cursor_number, contents.c.link_marks, contents.c.problems)
        .join(contents, contents.c.url_id == urls.c.id)
        .where(in_run(urls, run))
        .order_by(urls.c.cursor_number)
        .limit(_PAGES_PER_STEP)
    )
    after = 0
    while pages := connection.execute(step.where(urls.c.cursor_number > after)).all():
        for page in pages:
            # Damage that is yet to be repaired must not stop this repair.
            with suppress(ValueError):
                for verdict, count in count_left_out(page.link_marks).items():
                    totals[f"left_out:{verdict.rule}"] += count
                totals[PROBLEMS] += len(msgspec.json.decode(page.problems or "[]"))
        after = pages[-1].cursor_number
    rows = [run._asdict() | {"name": name, "value": value} for name, value in totals.items()]
    upsert(connection, counters, rows, key=("job_id", "pass_number", "name"), replace=("value",))
