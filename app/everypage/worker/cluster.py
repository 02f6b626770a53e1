"""All that the pipeline asks of Redis and SQL. `try` answers the same from memory: dry_run.py."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from secrets import token_urlsafe

from everypage.fetch.chromium import can_render
from everypage.frontier import frontier
from everypage.frontier.connection import REDIS_ERRORS
from everypage.frontier.frontier import Claim, Claimant, LeaseLost
from everypage.frontier.nodes import BrowserState
from everypage.frontier.shard import Shard
from everypage.job.context import JobContext, JobContexts
from everypage.ledger.sent_once import reserve_sending, sender_of
from everypage.model.host import HostNote
from everypage.model.job import Job, Run
from everypage.model.reason import Reason
from everypage.model.request import CrawlRequest
from everypage.model.response import Cookie, FetchError
from everypage.model.result import Attempt
from everypage.model.url import fingerprint, host_of
from everypage.politeness.rate_limit import RateToken, take_rate_token
from everypage.services import TRANSIENT_ERRORS, Services
from everypage.worker.leases import Lease, LeaseKeeper
from everypage.worker.parse_response import Parsed

_COMPARE_CLOCKS_SECONDS = 60
_FINISHED_TOGETHER = 12


class Cluster:
    """A report is repeated through an outage, and raises LeaseLost if it comes too late."""

    def __init__(self, services: Services, leases: LeaseKeeper, claimant: Claimant) -> None:
        self.services = services
        self.settings = services.settings
        self.worker = claimant.worker
        self.shards = services.database.shards
        self.browser = (
            BrowserState(self.settings.browser_tabs) if can_render(self.settings) else None
        )
        self.short_of_cpu = False  # then a thread that waits for others wastes no time
        self._leases = leases
        self._claimant = claimant
        self._contexts = JobContexts(services)
        self._clocks = [RedisClock(shard) for shard in services.shards]

    def job_context(self, claim: Claim) -> JobContext:
        return self._contexts.get(claim.run.job_id, claim.revision)

    def trap_repeats(self, lease: Lease, run: Run, pattern: str) -> int:
        return frontier.trap_repeats(lease.shard, run, pattern)

    def read_robots(self, lease: Lease, origin: str) -> bytes:
        return frontier.read_robots(lease.shard, origin)

    def clock(self, lease: Lease) -> Callable[[], float]:
        """Tells the time in ms as the lease's shard does."""
        clock = self._clocks[lease.shard.number]
        clock.keep_in_step()
        return clock.now_ms

    def take_rate_token(self, run: Run, rate: float) -> RateToken:
        return take_rate_token(self.services.redis, run.job_id, rate)

    def pace(self, lease: Lease, url: str, crawl_delay_ms: int) -> int:
        """Returns 0 if the request may be written now, else how many ms to wait before asking."""
        return frontier.pace(lease.shard, lease.token, crawl_delay_ms)

    def was_sent(self, run: Run, key: bytes) -> bool:
        """For a request with `repeat=False`, as is the next."""
        return self.services.database.read(lambda sql: sender_of(sql, run, key)) is not None

    def reserve_sending(self, lease: Lease, run: Run, key: bytes) -> bool:
        return self.services.database.write(lambda sql: reserve_sending(sql, run, key, lease.token))

    def start_gap(self, lease: Lease, url: str) -> None:
        with suppress(*REDIS_ERRORS):  # releasing the lease then restarts the gap
            frontier.mark_sent(lease.shard, lease.token)

    def hold_host(self, run: Run, url: str, hold_ms: int = 0) -> int:
        """Record a Retry-After that no lease was given. Returns the ms that the host is held."""
        return frontier.hold_host(self.services.shard_for(url), run, host_of(url), hold_ms)

    def require_browser(self, run: Run, url: str) -> None:
        """Keep the run from workers that have no browser, as this URL of it asks for one."""
        with suppress(*REDIS_ERRORS):  # whoever claims the URL says so again
            frontier.require_browser(self.services.shard_for(url), run)

    @contextmanager
    def guest_lease(self, lease: Lease, run: Run, job: Job, url: str) -> Iterator[Lease]:
        """A slot on another host than the claimed URL's."""
        shard, token = self.services.shard_for(url), token_urlsafe(9)
        # By host even if the job is polite by domain, where `lease` may hold the only slot.
        packed = CrawlRequest(url).pack(job.model_copy(update={"polite_by": "host"}))
        asked_at = time.monotonic()
        # Two hosts that redirect to each other each hold the slot that the other wants.
        give_up_at = asked_at + self.settings.lease_seconds * (1 + random.random())
        while not frontier.visit(shard, self._claimant, token, run, packed):
            if asked_at > give_up_at:
                raise FetchError(Reason.TIMEOUT, f"{host_of(url)}, where it redirects, is busy")
            lease.sleep(0.05)
            asked_at = time.monotonic()
        guest = self._leases.hold(shard, token, asked_at)
        try:
            yield guest
        finally:
            self._leases.release(guest)
            with suppress(LeaseLost, *TRANSIENT_ERRORS):  # it expires by itself
                note = HostNote(sent=guest.sent, spans=guest.spans)
                frontier.put_back(shard, token, fingerprint(url), note)

    def record_robots(self, lease: Lease, body: bytes, crawl_delay_ms: int) -> None:
        lease.report(frontier.record_robots, body, crawl_delay_ms)

    def record_robots_failure(
        self, lease: Lease, failure: str, back_off_ms: int, *, answered: bool
    ) -> None:
        lease.report(frontier.record_robots_failure, failure, back_off_ms, answered=answered)

    def finish(
        self,
        lease: Lease,
        parsed: Parsed,
        note: HostNote,
        packed_links: Sequence[bytes],
        cookies: tuple[Cookie, ...],
    ) -> str:
        company = min(_FINISHED_TOGETHER, len(self._leases.held())) if self.short_of_cpu else 1
        finish = partial(frontier.finish, cookies=cookies, trap=parsed.trap, company=company)
        return lease.report(finish, parsed.result, note, packed_links)

    def retry(
        self, lease: Lease, job: Job, attempt: Attempt, note: HostNote, back_off_ms: int | None
    ) -> None:
        packed = attempt.request.pack(job)
        lease.report(frontier.put_back, packed, note, back_off_ms=back_off_ms, attempt=attempt)

    def put_back(
        self, lease: Lease, packed_request: bytes, note: HostNote, why: str, rest_ms: int
    ) -> None:
        lease.report(frontier.put_back, packed_request, note, rest_ms=rest_ms, rest_reason=why)


class RedisClock:
    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._offset_ms = 0.0
        self._compare_at = 0.0

    def now_ms(self) -> float:
        return time.time() * 1000 + self._offset_ms

    def keep_in_step(self) -> None:
        """Moves only as far as the difference is certain, so on Redis's own machine never."""
        if time.monotonic() < self._compare_at:
            return
        with suppress(*REDIS_ERRORS):
            before_ms, redis_ms, after_ms = self.now_ms(), self._shard.state().now_ms, self.now_ms()
            if self._compare_at <= time.monotonic():  # no other thread has moved it meanwhile
                self._compare_at = time.monotonic() + _COMPARE_CLOCKS_SECONDS
                self._offset_ms += max(0, redis_ms - after_ms) + min(0, redis_ms + 1 - before_ms)
