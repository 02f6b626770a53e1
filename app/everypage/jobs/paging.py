"""Chooses which rows of a backlog go into Redis next: host by host, each host's best first."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from sqlalchemy import Connection

from everypage.frontier import runs
from everypage.frontier.shard import Shard
from everypage.model.entry import gate_of
from everypage.model.stored import StoredJob
from everypage.policy.paging import Window
from everypage.store import backlog
from everypage.store.backlog import FIRST_GATE
from everypage.store.statements import AnyRow

ROWS_PER_STEP = 5000
# A glimpse is short, since its rows are read in vain when their host already has its share.
_ROWS_PER_GLIMPSE = 64
_GLIMPSES_PER_STEP = 50


class Pager:
    """Goes round one run's hosts, each step from where the last stopped."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._from_gate = FIRST_GATE

    @property
    def mid_round(self) -> bool:
        return self._from_gate != FIRST_GATE

    def next_rows(self, sql: Connection, stored: StoredJob) -> Sequence[AnyRow]:
        """For a backlog that fits in Redis whole."""
        return self._advance(sql, stored, ROWS_PER_STEP)

    def fair_rows(self, sql: Connection, stored: StoredJob, window: Window) -> Sequence[AnyRow]:
        chosen: list[AnyRow] = []
        for _ in range(_GLIMPSES_PER_STEP):
            if window.closed or len(chosen) >= ROWS_PER_STEP:
                break
            glimpse = self._advance(sql, stored, _ROWS_PER_GLIMPSE)
            by_host = [list(rows) for _, rows in groupby(glimpse, attrgetter("gate_key"))]
            gates = [gate_of(rows[0].url, stored.job) for rows in by_host]
            _, held_by_gate = runs.count_open(self._shard, stored.run, gates)
            for rows, held in zip(by_host, held_by_gate, strict=True):
                if window.closed:
                    self._from_gate = rows[0].gate_key
                    break
                wanted = min(window.allowance(held), ROWS_PER_STEP)
                taken: Sequence[AnyRow] = rows[:wanted]
                if wanted > len(rows) and rows is by_host[-1] and self.mid_round:
                    taken = backlog.unloaded_rows_of_gate(
                        sql, stored.run, self._shard.number, rows[0].gate_key, wanted
                    )
                window.add(len(taken), held)
                chosen += taken
            if not self.mid_round:
                break
        return chosen

    def _advance(self, sql: Connection, stored: StoredJob, limit: int) -> Sequence[AnyRow]:
        rows = backlog.unloaded_rows(sql, stored.run, self._shard.number, self._from_gate, limit)
        self._from_gate = rows[-1].gate_key + 1 if len(rows) == limit else FIRST_GATE
        return rows
