"""One claimed URL in a worker's hands, and how its turn can end."""

from dataclasses import dataclass

from everypage.crawl.context import JobContext
from everypage.crawl.leases import Lease
from everypage.frontier.claims import Claim
from everypage.model.entry import Entry
from everypage.model.exchange import Cookie
from everypage.model.job import Job
from everypage.model.reason import Status


@dataclass(slots=True)
class Turn:
    claim: Claim
    lease: Lease
    context: JobContext
    entry: Entry  # the claim's, with this attempt counted once it is made
    proxy: str | None = None  # masked

    @property
    def job(self) -> Job:
        return self.context.job

    @property
    def cookies(self) -> tuple[Cookie, ...]:
        """Those kept for the host, overruled by those that this redirect chain was given."""
        if not self.entry.trail.cookies:
            return self.claim.cookies
        both = (*self.claim.cookies, *self.entry.trail.cookies)
        return tuple({(each.name, each.domain, each.path): each for each in both}.values())


@dataclass(frozen=True, slots=True)
class Outcome:
    url: str
    status: Status  # WAITING: the URL gets another turn
    reason: str
    detail: str | None = None
    http_status: int | None = None
    latency_ms: int | None = None
    attempted: bool = False


class NotNow(Exception):
    """The URL keeps its place and loses no attempt. `rest_ms` holds back its whole job."""

    def __init__(self, why: str, rest_ms: int = 0) -> None:
        super().__init__(why, rest_ms)
        self.why = why
        self.rest_ms = rest_ms
