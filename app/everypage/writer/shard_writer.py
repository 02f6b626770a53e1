"""What a shard's one writer does while it holds the lock: write the outbox, load, and end jobs.

Invariants:
- It commits first and acknowledges after. A writer that dies between the two leaves events that
  SQL already has, and the high-water mark (ledger/apply.py) makes the next one pass over them.
- The lock's token fences its loading and dropping of runs, so a writer that was frozen and
  replaced can do neither.
- A row that SQL refuses fails its own page, never the batch. Any other error keeps the events.
"""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from everypage.db.database import describe_sql_error, refuses_row
from everypage.frontier import frontier
from everypage.frontier.connection import REDIS_ERRORS
from everypage.frontier.frontier import RunState
from everypage.frontier.locks import Lock, LockLost
from everypage.frontier.shard import Flag, Shard
from everypage.ledger import jobs
from everypage.ledger.apply import Applied, OutOfStep, commit_events
from everypage.ledger.results import RowTooLarge
from everypage.ledger.transaction import JobGone
from everypage.model.job import Run, StoredJob
from everypage.model.reason import Reason, Status
from everypage.model.result import Attempt, Event, Result, Unreadable
from everypage.services import TRANSIENT_ERRORS, Services
from everypage.writer.completion import Completion
from everypage.writer.loader import Loader
from everypage.writer.memory import watch_memory

_POLL_SECONDS = 2
_POLL_SECONDS_UNDER_PRESSURE = 0.2
# Waiting makes transactions larger and cheaper. It costs nothing while workers have URLs to take.
_LINGER_SECONDS = 0.02
_LINGER_SECONDS_WITH_PLENTY = 0.25
_PLENTY_WAITING = 300

BATCH_EVENTS = 500

log = logging.getLogger("everypage")


class ShardHalted(Exception):
    """The shard stopped being live, so its writer must recover it again."""


class WriterFault(Exception):
    """A commit failed for a cause that is neither a row nor an outage. Its events stay."""


_NOT_ONE_JOBS_FAULT: tuple[type[Exception], ...] = (
    LockLost,
    OutOfStep,
    ShardHalted,
    *TRANSIENT_ERRORS,
)


class ShardWriter:
    def __init__(
        self, services: Services, shard: Shard, lock: Lock, outbox: "OutboxWriter", was_sealed: bool
    ) -> None:
        self._services = services
        self._shard = shard
        self._token = lock.token
        self._outbox = outbox
        self._was_sealed = was_sealed
        self._loader = Loader(services, shard, lock.token)
        self._completion = Completion(services) if shard.number == 0 else None
        self._poll_at = 0.0  # when to read the jobs from SQL again; 0 means at once
        self._waiting = 0  # about how many URLs workers have left to take
        self._memory_is_low = False
        self._bloom_runs: set[Run] = set()
        self._faults: dict[Run, str] = {}
        self._configured: set[Run] = set()

    def serve(self) -> float:
        """One round. Returns how long to let events gather before the next."""
        was_in_trouble = self.write_all()
        if time.monotonic() >= self._poll_at:
            self._poll_jobs()
        if was_in_trouble:  # only now has a whole round worked
            self._shard.set_flag(Flag.SQL_ERROR, None)
            self._shard.set_flag(Flag.WRITER_FAULT, None)
        if self._was_sealed:
            self._shard.set_flag(Flag.QUIET_UNTIL, None)
            self._was_sealed = False
        idle_seconds = self._poll_at - time.monotonic()
        if idle_seconds <= 0 or not self._outbox.wait_for_events(idle_seconds):
            return 0
        plenty = self._waiting >= _PLENTY_WAITING and not self._memory_is_low
        return _LINGER_SECONDS_WITH_PLENTY if plenty else _LINGER_SECONDS

    def write_all(self) -> bool:
        """Says whether a writer had reported trouble."""
        state = self._shard.state()
        if not state.live or state.epoch != self._outbox.epoch:
            raise ShardHalted
        if state.written < self._outbox.acknowledged:  # the same server, with older data
            raise OutOfStep
        for applied in self._outbox.write_up_to(state.sequence):
            self._follow_up(applied)
        return bool(state.sql_error or state.writer_fault)

    def _follow_up(self, applied: Applied) -> None:
        """Tell Redis what a commit means for it. A crash here only costs time or memory."""
        self._waiting += applied.queued
        for run, finals in applied.finals.items():
            self._waiting -= len(finals)
            if self._memory_is_low or run in self._bloom_runs:
                frontier.remember(self._shard, self._token, run, finals, forget=True)
        for channel in applied.wakeups:
            with suppress(*REDIS_ERRORS):  # listeners also poll
                self._shard.client.publish(channel, "")
        to_wake = applied.unloaded_shards | ({0} if applied.drained else set())
        if applied.nudged or self._shard.number in to_wake:
            self._poll_at = 0
        self._wake_others(to_wake)

    def _poll_jobs(self) -> None:
        """Bring Redis into line with SQL: drop runs that are over, and serve the others."""
        database, shard = self._services.database, self._shard
        self._poll_at = time.monotonic() + _POLL_SECONDS
        self._waiting = 0
        # Redis first: a run that it has is then known to SQL too.
        states = {run: frontier.run_state(shard, run) for run in frontier.list_runs(shard)}
        current = database.read(jobs.current_runs) if states else set()
        for run, state in list(states.items()):
            if run not in current or not state.ready:
                frontier.drop_run(shard, self._token, run)
                del states[run]
        unfinished = database.read(jobs.unfinished_jobs)
        self._bloom_runs = {each.run for each in unfinished if each.job.dedupe == "bloom"}
        self._bloom_runs &= states.keys()
        self._memory_is_low = bool(unfinished) and watch_memory(shard)
        for stored in unfinished:
            try:
                self._serve_job(stored, states.get(stored.run))
            except JobGone:
                pass
            except _NOT_ONE_JOBS_FAULT:
                raise
            except Exception as error:  # one job's damaged rows must not hold up the others
                if self._faults.get(stored.run) != str(error):
                    self._faults[stored.run] = str(error)
                    log.exception("The job %s cannot go on", stored.name)

    def _serve_job(self, stored: StoredJob, state: RunState | None) -> None:
        if self._completion and self._completion.advance(stored):
            self._poll_at = 0
            self._wake_others(range(self._services.database.shards))
        if stored.control != "cancelled":
            self._refill(stored, state)

    def _refill(self, stored: StoredJob, state: RunState | None) -> None:
        """Load the rows that Redis lacks, as far as it has room."""
        shard = self._shard
        # Redis may hold host rules from a release that did not let them inherit.
        in_doubt = len(stored.job.hosts) > 1 and stored.run not in self._configured
        if state and (state.revision < stored.revision or in_doubt):
            frontier.update_run(shard, stored, self._services.settings)
            self._configured.add(stored.run)
        # Links are judged against the seeds, so nothing is loaded before all of those are in.
        if stored.seeding or not (stored.open_urls or stored.standing):
            return
        if state is None:
            self.write_all()
            self._loader.restore(stored)
            self._poll_at = 0
            return
        self._waiting += state.waiting
        if self._is_idle(stored.run) and self._loader.recover_strays(stored):
            self._poll_at = 0
        if self._loader.load(stored, state, crowded=self._memory_is_low):
            self._poll_at = 0
        elif state.backlog or self._memory_is_low:
            self._poll_at = min(self._poll_at, time.monotonic() + _POLL_SECONDS_UNDER_PRESSURE)

    def _is_idle(self, run: Run) -> bool:
        """The order matters: with no URL open, no event can follow the last that is written."""
        state = frontier.run_state(self._shard, run)
        if state.waiting or state.running or not state.ready:
            return False
        return self._shard.state().sequence == self._outbox.acknowledged

    def _wake_others(self, numbers: Iterable[int]) -> None:
        for number in set(numbers) - {self._shard.number}:
            with suppress(*REDIS_ERRORS):  # another server's outage is not this shard's
                frontier.nudge(self._services.shards[number])


class OutboxWriter:
    """Moves one epoch's events from Redis into SQL, in order."""

    def __init__(self, services: Services, shard: Shard, epoch: int, acknowledged: int) -> None:
        self.epoch = epoch
        self.acknowledged = acknowledged
        self._database = services.database
        self._shard = shard
        self._newer_reasons: set[str] = set()

    def write_up_to(self, sequence: int) -> Iterator[Applied]:
        """Yields what each transaction changed. Raises OutOfStep if events are missing."""
        while self.acknowledged < sequence:
            events = frontier.read_events(self._shard, self.epoch, self.acknowledged, BATCH_EVENTS)
            if not events:
                raise OutOfStep
            changes = self._commit(events)
            self._report_unknown(events)
            frontier.acknowledge(self._shard, self.epoch, events[-1])
            self.acknowledged = events[-1].sequence
            yield from changes

    def wait_for_events(self, seconds: float) -> bool:
        timeout_ms = max(1, round(seconds * 1000))
        return frontier.wait_for_events(self._shard, self.epoch, self.acknowledged, timeout_ms)

    def _commit(self, events: Sequence[Event]) -> list[Applied]:
        """Halves a batch that SQL refuses, until the one event at fault stands alone."""
        try:
            return [commit_events(self._database, self._shard.number, self.epoch, events)]
        except Exception as error:
            if isinstance(error, (OutOfStep, *TRANSIENT_ERRORS)) and not refuses_row(error):
                raise
            if not (isinstance(error, RowTooLarge) or refuses_row(error)):
                raise fault_of(error) from error
            if len(events) > 1:
                middle = len(events) // 2
                return self._commit(events[:middle]) + self._commit(events[middle:])
            if isinstance(events[0].data, Unreadable) and not events[0].queued + events[0].spilled:
                raise fault_of(error) from error
            _make_storable(events[0], describe_sql_error(error)[:300])
            return self._commit(events)

    def _report_unknown(self, events: Sequence[Event]) -> None:
        for event in events:
            data = event.data
            if isinstance(data, Unreadable):
                log.error(
                    "Event %d of job %d is left out of SQL: %s. If it was a result, its page is "
                    "fetched again. Is a worker newer than this writer?",
                    *(event.sequence, event.run.job_id, data.error),
                )
            elif isinstance(data, Result | Attempt) and not isinstance(data.reason, Reason):
                self._report_newer(data.reason)

    def _report_newer(self, reason: str) -> None:
        if reason not in self._newer_reasons:
            self._newer_reasons.add(reason)
            log.warning("Storing the unknown reason %r as it is: upgrade this writer.", str(reason))


def fault_of(error: Exception) -> WriterFault:
    cause = describe_sql_error(error) if str(error) else "no message"
    return WriterFault(
        f"The writer met {type(error).__name__} ({cause[:300]}), which is no fault of a page. "
        "Results wait in Redis, and its log has the traceback."
    )


def _make_storable(event: Event, why: str) -> None:
    """Keep the URL's row and its links if that can be done, and else nothing of the event."""
    result = event.data
    if isinstance(result, Result) and result.reason != Reason.UNSTORABLE:
        log.error("%s cannot be stored: %s", result.request.url, why)
        event.data = Result(
            result.request,
            Status.FAILED,
            Reason.UNSTORABLE,
            result.worker,
            why,
            handed=result.handed,
            revision=result.revision,
            max_pages=result.max_pages,
        )
    else:
        event.data, event.queued, event.spilled = Unreadable(why), [], []
