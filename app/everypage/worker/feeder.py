"""Claims due URLs for this worker's free threads, and hands them to its own broker queue.

A message carries only a token. The claim stays here and is taken once, so a message that is
delivered twice, or to a later worker, does nothing. One that never comes is run without it.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import NamedTuple

from everypage.background import BackgroundLoop
from everypage.frontier import frontier
from everypage.frontier.frontier import Claim, Claimant, LeaseLost
from everypage.frontier.shard import Shard
from everypage.model.job import Run
from everypage.services import Services
from everypage.settings import mask_passwords
from everypage.worker.cluster import Cluster
from everypage.worker.fetch_context import Outcome
from everypage.worker.leases import Lease, LeaseKeeper
from everypage.worker.pipeline import Pipeline
from everypage.worker.setbacks import Setbacks, put_back
from everypage.worker.steps import worker_steps

Publish = Callable[[Sequence[Sequence[Claim]]], None]  # a message for each inner sequence

_LOOK_SECONDS = 1.0
_UNDELIVERED_SECONDS = 3
_BYPASS_SECONDS, _MAX_BYPASS_SECONDS = 5, 40
_RELAPSE_SECONDS = 8
# In a quick crawl, waiting this long for more threads to free makes claims fewer and larger.
_LINGER_SECONDS = 0.01
# While the CPU is the limit, an idle thread costs nothing.
_BUSY_LINGER_SECONDS, _BUSY_CPU_SHARE = 0.04, 0.6
# Pages wait in their threads for a tab, so the other threads are kept for plain jobs.
_BROWSER_SHARE = 0.75

log = logging.getLogger("everypage")


class _Pending(NamedTuple):
    claim: Claim
    lease: Lease
    since: float


class Feeder:
    def __init__(self, services: Services, name: str, threads: int, publish: Publish) -> None:
        settings = services.settings
        self.busy = 0
        self.leases = LeaseKeeper(services, name)
        self.loop = BackgroundLoop("feeder", self._feed, settings)
        self.on_outcome: Callable[[Outcome], None] = lambda _: None
        self._services = services
        self._threads = threads
        self._batch = min(settings.batch, threads)
        self._worth_claiming, self._linger_seconds = threads // 4, _LINGER_SECONDS
        self._lingering = False
        self._publish = publish
        self._claimant = Claimant(
            name, settings.lease_ms, settings.max_outbox_bytes, settings.groups.replace(" ", "")
        )
        self._cluster = Cluster(services, self.leases, self._claimant)
        self.browser = self._cluster.browser
        self._browser_room = max(1, int(threads * _BROWSER_SHARE)) if self.browser else 0
        self._pipeline = Pipeline(self._cluster, threads, worker_steps(settings))
        self._setbacks = Setbacks(self._cluster, self._pipeline.run, self._pipeline.fetcher)
        self.shortage = self._setbacks.shortage
        self._executor = ThreadPoolExecutor(threads, "fetch")
        self._pending: dict[str, _Pending] = {}
        self._busy_changed = threading.Condition()
        self._look_at = [0.0] * services.database.shards
        self._first_shard = 0
        self._fed_at = self._cpu_when_fed = 0.0
        self._bypass_until = 0.0
        self._bypass_seconds = 0

    def hear_of_work(self, shard: bytes) -> None:
        if int(shard) < len(self._look_at):
            self._look_at[int(shard)] = 0
            self.loop.wake()

    def run(self, tokens: Sequence[str]) -> list[Outcome]:
        """Run the claims of one message. Tokens that are not pending here are passed over."""
        taken = [each for token in tokens if (each := self._pending.pop(token, None))]
        if len(taken) == 1:
            return [self._run(taken[0])]
        others = [self._executor.submit(self._run, each) for each in taken[1:]]
        first = [self._run(each) for each in taken[:1]]
        wait(others)
        return first + [other.result() for other in others]

    def run_now(self, shard: Shard, run: Run, slot_key: str) -> None:
        """Fetch the slot key's next URL in this thread, if the host is due."""
        if not self.loop.stopping:
            self.run([claim.token for claim in self._claim(shard, 1, (run, slot_key)).claims])

    @contextmanager
    def thread_in_use(self) -> Iterator[None]:
        self._count_busy(1)
        try:
            yield
        finally:
            self._count_busy(-1)

    def drain(self, grace_seconds: float) -> None:
        """Stop claiming, give back what has not started, and drop what outlasts the grace."""
        self.loop.stop(wait_seconds=grace_seconds)
        for token in list(self._pending):
            if pending := self._pending.pop(token, None):
                pending.lease.give_up()  # one try, as the lease expires anyway
                with suppress(LeaseLost):
                    put_back(self._cluster, pending.claim, pending.lease, "the worker is stopping")
                self._end(pending)
        if not self._wait_until_idle(grace_seconds):
            for lease in self.leases.held():
                lease.give_up()
            self._wait_until_idle(2)
        self._pipeline.close()
        self._executor.shutdown(wait=False)

    def _feed(self) -> float:
        self._run_undelivered()
        now = time.monotonic()
        if now < self._setbacks.paused_until:
            return self._setbacks.paused_until - now
        self._lingering = now < self._fed_at + self._linger_seconds
        if self._lingering and self._threads - self.busy < self._worth_claiming:
            return self._fed_at + self._linger_seconds - now
        self._lingering = False
        if self.busy >= self._threads:
            return _LOOK_SECONDS
        shards = self._services.shards
        self._first_shard = (self._first_shard + 1) % len(shards)
        for shard in shards[self._first_shard :] + shards[: self._first_shard]:
            if self._look_at[shard.number] <= now and (free := self._threads - self.busy) > 0:
                self._feed_from(shard, free)
        return min(self._look_at) - time.monotonic()

    def _feed_from(self, shard: Shard, wanted: int) -> None:
        # Set before asking, so that news of work that comes meanwhile is not overwritten.
        self._look_at[shard.number] = time.monotonic() + _LOOK_SECONDS
        claimed = self._claim(shard, wanted)
        self._note_feed()
        due_at = 0 if len(claimed.claims) == wanted else self._fed_at + claimed.wait_ms / 1000
        self._look_at[shard.number] = min(self._look_at[shard.number], due_at)
        if claimed.claims:
            self._dispatch(claimed.claims)

    def _note_feed(self) -> None:
        now, cpu = time.monotonic(), time.process_time()
        is_busy = cpu - self._cpu_when_fed > _BUSY_CPU_SHARE * (now - self._fed_at)
        self._fed_at, self._cpu_when_fed = now, cpu
        self._cluster.short_of_cpu = is_busy and self.busy > self._threads // 2
        self._linger_seconds = _BUSY_LINGER_SECONDS if is_busy else _LINGER_SECONDS
        self._worth_claiming = max(self._batch, self._threads * (3 if is_busy else 1) // 4)

    def _claim(
        self, shard: Shard, wanted: int, only: tuple[Run, str] | None = None
    ) -> frontier.Claimed:
        asked_at = time.monotonic()
        claimed = frontier.claim(shard, self._claimant, wanted, only, self._browser_room)
        self._count_browser_claims(sum(claim.needs_browser for claim in claimed.claims))
        self._count_busy(len(claimed.claims))
        for claim in claimed.claims:
            lease = self.leases.hold(shard, claim.token, asked_at)
            self._pending[claim.token] = _Pending(claim, lease, asked_at)
        return claimed

    def _dispatch(self, due: Sequence[Claim]) -> None:
        if time.monotonic() >= self._bypass_until:
            try:
                self._publish([due[n : n + self._batch] for n in range(0, len(due), self._batch)])
                return
            except Exception as error:
                self._bypass_broker(mask_passwords(str(error)))
        for claim in due:
            self._executor.submit(self.run, [claim.token])

    def _run_undelivered(self) -> None:
        overdue_since = time.monotonic() - _UNDELIVERED_SECONDS
        late = [each.claim for each in list(self._pending.values()) if each.since < overdue_since]
        if late:
            self._bypass_broker(f"a message took over {_UNDELIVERED_SECONDS} s")
            self._dispatch(late)

    def _bypass_broker(self, why: str) -> None:
        """For longer each time while it stays away, as every failed try holds hosts' slots."""
        if (since_bypass := time.monotonic() - self._bypass_until) < 0:
            return
        seconds = 2 * self._bypass_seconds if since_bypass < _RELAPSE_SECONDS else 0
        self._bypass_seconds = min(max(seconds, _BYPASS_SECONDS), _MAX_BYPASS_SECONDS)
        log.warning("Fetching without the broker for %d s: %s", self._bypass_seconds, why)
        self._bypass_until = time.monotonic() + self._bypass_seconds

    def _run(self, pending: _Pending) -> Outcome:
        try:
            outcome = self._setbacks.run(pending.claim, pending.lease)
        except Exception:
            log.exception("%s is left to stall", pending.claim.request.url)
            raise
        finally:
            self._end(pending)
        self.on_outcome(outcome)
        return outcome

    def _end(self, pending: _Pending) -> None:
        self.leases.release(pending.lease)
        self._count_browser_claims(-pending.claim.needs_browser)
        self._count_busy(-1)

    def _count_browser_claims(self, change: int) -> None:
        if change:
            with self._busy_changed:
                self._browser_room -= change
        if change < 0:  # what was passed over for want of room is due, and nobody will say so
            self._look_at[:] = [0.0] * len(self._look_at)

    def _count_busy(self, change: int) -> None:
        with self._busy_changed:
            self.busy += change
            if not self.busy:
                self._busy_changed.notify_all()
            free = self._threads - self.busy
        if change < 0 and (not self._lingering or free >= self._worth_claiming):
            self.loop.wake()

    def _wait_until_idle(self, seconds: float) -> bool:
        with self._busy_changed:
            return self._busy_changed.wait_for(lambda: self.busy == 0, seconds)
