"""One claimed URL, from its lease to its result: check, download, read, report.

Invariants:
- A claim ends in one report to the frontier: finish, retry or put back. If the worker dies first,
  or reports late, the lease expires and the URL is claimed again. So a fetch is at-least-once,
  and as the report carries the lease's token, a result is recorded once.
- A request with `repeat=False` is sent at most once instead: see ledger/sent_once.py.
- A page's result and its links go in the same report, so no crash can part them.
- No page is requested before its origin's robots.txt is known and allows it.
- Every request is on record, and only the page's own failure uses up a retry. When the trouble is
  the worker's, the URL is put back as it was: see setbacks.py.

Features take part as steps (steps.py). Redis and SQL are behind `Cluster`, so `try` runs this too.
"""

import logging
import random
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from everypage.fetch.cookies import absorb
from everypage.fetch.fetcher import http_fetcher
from everypage.frontier.frontier import Claim
from everypage.model.host import HostNote
from everypage.model.links import PageLink
from everypage.model.reason import Reason, Status, Verdict
from everypage.model.response import Cookie, FetchError, Response
from everypage.model.result import Attempt, Result
from everypage.model.url import origin_of
from everypage.parse.extractor import BaseExtractor
from everypage.politeness.retry import ANSWER_LOST, Failure, as_only_attempt, decide_retry
from everypage.politeness.robots import Robots
from everypage.politeness.throttle import note_for_success
from everypage.scope.traps import detect
from everypage.scope.traps.sampling import Sampler
from everypage.worker import redirects
from everypage.worker.attempt_log import log_attempt, note_requests
from everypage.worker.cluster import Cluster
from everypage.worker.downloader import download_page
from everypage.worker.fetch_context import FetchContext, Outcome
from everypage.worker.isolation import STALLS_BEFORE_ISOLATION, parse_in_child
from everypage.worker.leases import Lease
from everypage.worker.link_cache import LinkCache, leave_out_trap_links
from everypage.worker.parse_budget import ParseBudget
from everypage.worker.parse_response import AskAgain, Parsed, parse_response
from everypage.worker.robots_fetch import RobotsCache, crawl_delay_ms, fetch_robots, refusal
from everypage.worker.setbacks import is_setback, put_back
from everypage.worker.steps import MakeStep, Parse, Read, SharedResources, steps_for

log = logging.getLogger("everypage")


class Pipeline:
    """Shared by a worker's threads."""

    def __init__(self, cluster: Cluster, threads: int, more_steps: Sequence[MakeStep] = ()) -> None:
        self.fetcher = http_fetcher(threads)
        self._cluster = cluster
        self._more_steps = more_steps
        self._shared = SharedResources(cluster)
        self._robots = RobotsCache()
        self._budget = ParseBudget(cluster.settings.max_parsing_bytes)
        self._links = LinkCache(cluster.shards)

    def run(self, claim: Claim, lease: Lease) -> Outcome:
        """If it raises, nothing has been reported, and the caller puts the URL back."""
        cluster, context = self._cluster, self._cluster.job_context(claim)
        extractor = context.cached(BaseExtractor, BaseExtractor)
        ctx = FetchContext(
            cluster, self._shared, claim, lease, context, claim.request, self.fetcher, extractor
        )
        steps = ctx.steps
        try:
            for make_step in (
                *steps_for(context, claim.run, claim.request.options.render),
                *self._more_steps,
            ):
                steps.append(make_step(ctx))
            return self._check(ctx)
        except Exception as error:
            if claim.stalls < STALLS_BEFORE_ISOLATION or is_setback(error):
                raise
            # A fault of ours that this page meets every time must not keep the job open.
            log.exception("%s fails every time", claim.request.url)
            ctx.steps = []  # the fault may be a step's
            return self._end_unasked(ctx, Status.FAILED, Reason.POISON, repr(error)[:300])
        finally:
            for step in steps:
                step.release()

    def close(self) -> None:
        self.fetcher.close()
        self._shared.close()

    # 1. May the page be requested?

    def _check(self, ctx: FetchContext) -> Outcome:
        if not ctx.request.options.repeat and ctx.cluster.was_sent(ctx.claim.run, ctx.request.key):
            ctx.request = ctx.request.with_state(attempts=max(1, ctx.request.state.attempts))
            return self._end_unasked(ctx, Status.FAILED, Reason.OUTCOME_UNKNOWN, ANSWER_LOST)
        if ctx.claim.give_up:
            reason, _, detail = ctx.claim.give_up.partition(" ")
            return self._end_unasked(ctx, Status.FAILED, Reason(reason), detail)
        if ctx.needs_robots_txt:
            return self._learn_robots(ctx)
        robots = self._robots.rules(ctx)
        sitemaps = _sitemaps_for(ctx, robots)
        if why := refusal(robots, ctx.job, ctx.request.url):
            return self._end_unasked(ctx, Status.SKIPPED, *why, sitemaps)
        if pattern := _exhausted_trap(ctx):
            return self._end_unasked(ctx, Status.SKIPPED, Reason.TRAP, pattern)
        for step in ctx.steps:
            if parsed := step.instead_of_request():
                return self._finish(ctx, parsed, HostNote())
        return self._attempt(ctx, crawl_delay_ms(robots, ctx.job) or 0, sitemaps)

    def _learn_robots(self, ctx: FetchContext) -> Outcome:
        try:
            answer, note = fetch_robots(ctx)
        except FetchError as error:
            return self._end_unasked(ctx, Status.SKIPPED, error.reason, error.detail)
        log.info("%s/robots.txt: %s", origin_of(ctx.request.url), answer)
        why, packed = f"robots.txt came first: {answer}", ctx.request.pack(ctx.job)
        return put_back(ctx.cluster, ctx.claim, ctx.lease, why, note=note, packed_request=packed)

    # 2. Request it, and read the answer.

    def _attempt(self, ctx: FetchContext, delay_ms: int, sitemaps: list[PageLink]) -> Outcome:
        ctx.request = ctx.request.with_state(attempts=ctx.request.state.attempts + 1)
        try:
            response = download_page(ctx, delay_ms)
        except FetchError as error:
            failure = Failure(error.reason, error.detail, sent=error.sent, unclear=error.unclear)
            return self._fail(ctx, failure, sitemaps)

        read: Read = partial(self._read, ctx)
        for step in reversed(ctx.steps):
            read = partial(step.after_response, read=read)
        parsed = read(response)
        if isinstance(parsed, AskAgain) and not ctx.request.options.repeat:
            reason = Reason.BAD_REDIRECT if redirects.is_redirect(response) else Reason.HTTP_ERROR
            detail = f"{parsed.detail}, but with repeat=False it is not sent again"
            parsed = Failure(reason, detail, response.status, response.latency_ms, lasting=True)
        if isinstance(parsed, Failure):
            return self._fail(ctx, parsed, sitemaps)

        note = note_for_success(response.latency_ms, ctx.claim.host)
        for step in ctx.steps:
            note = step.on_success(response, note)
        if response.status >= 300:
            note.hold_ms = response.retry_after_ms
        if isinstance(parsed, AskAgain):
            request = ctx.request.with_state(**parsed.changes)
            facts = parsed.detail, response.status, response.latency_ms
            return self._retry(
                ctx, Attempt(request, parsed.reason, ctx.cluster.worker, *facts), note
            )

        parsed.links += sitemaps
        cookies: tuple[Cookie, ...] = ()
        if ctx.request.state.returned:  # the round trip worked: spare the host's other pages one
            cookies = absorb(ctx.cookies, ctx.request.request_url, response.set_cookies)
        return self._finish(ctx, parsed, note, cookies)

    def _read(self, ctx: FetchContext, response: Response) -> Parsed | AskAgain | Failure:
        if redirects.is_redirect(response):
            result = ctx.lease.retry_until_deadline(lambda: redirects.follow(ctx, response))
            return Parsed(result) if isinstance(result, Result) else result
        if response.status >= 300:
            facts = response.status, response.latency_ms, response.retry_after_ms
            return Failure(Reason.HTTP_ERROR, f"HTTP {response.status}", *facts)
        parse: Parse = partial(_parse, ctx)
        for step in reversed(ctx.steps):
            parse = partial(step.parse_body, parse=parse)
        return self._budget.run(ctx.lease, len(response.body), partial(parse, response))

    # 3. Report it: the URL is retried, or it ends.

    def _fail(self, ctx: FetchContext, failure: Failure, links: Sequence[PageLink]) -> Outcome:
        """`links` are admitted only if the URL ends."""
        for step in ctx.steps:
            failure = step.on_failure(failure)
        state, retries = ctx.request.state, ctx.job.retries
        decision = decide_retry(failure, state, ctx.claim.host, retries, random.random())
        if ctx.lease.sent and not ctx.request.options.repeat:
            failure = as_only_attempt(failure)
            decision = decision._replace(status=Status.FAILED, state=state)
        request = replace(ctx.request, state=decision.state)
        facts = ctx.cluster.worker, failure.detail, failure.http_status, failure.latency_ms
        if decision.status == Status.WAITING:
            attempt = Attempt(request, failure.reason, *facts)
            return self._retry(ctx, attempt, decision.note, decision.back_off_ms)
        result = Result(request, decision.status, failure.reason, *facts)
        return self._finish(ctx, Parsed(result, list(links)), decision.note)

    def _retry(
        self, ctx: FetchContext, attempt: Attempt, note: HostNote, back_off_ms: int | None = None
    ) -> Outcome:
        for step in ctx.steps:
            step.before_retry(attempt)
        note_requests(note, ctx.claim, ctx.lease)
        ctx.cluster.retry(ctx.lease, ctx.job, attempt, note, back_off_ms)
        return log_attempt(ctx, Status.WAITING, attempt)

    def _end_unasked(
        self,
        ctx: FetchContext,
        status: Status,
        reason: Reason,
        detail: str,
        links: Sequence[PageLink] = (),
    ) -> Outcome:
        result = Result(ctx.request, status, reason, detail=detail)
        return self._finish(ctx, Parsed(result, list(links)), HostNote())

    def _finish(
        self, ctx: FetchContext, parsed: Parsed, note: HostNote, cookies: tuple[Cookie, ...] = ()
    ) -> Outcome:
        for step in ctx.steps:
            step.before_finish(parsed)
        result, lease, job = parsed.result, ctx.lease, ctx.job
        result.worker = ctx.cluster.worker
        result.revision = ctx.context.revision
        result.max_pages = None if ctx.request.state.check_only else job.max_pages
        note_requests(note, ctx.claim, lease)
        leave_out_trap_links(ctx, parsed)
        offered = lease.retry_until_deadline(
            lambda: self._links.sort_out(ctx, parsed.links, result)
        )
        packed = [request.pack(job) for request in offered.requests]
        if not ctx.claim.needs_browser and any(each.options.render for each in offered.requests):
            ctx.cluster.require_browser(ctx.claim.run, ctx.request.url)
        letters = ctx.cluster.finish(lease, parsed, note, packed, cookies)
        self._links.remember(offered, letters, limited=job.max_pages is not None)
        return log_attempt(ctx, result.status, result)


def _sitemaps_for(ctx: FetchContext, robots: Robots) -> list[PageLink]:
    """A site's sitemaps count as links of its seeds, however those end."""
    if not (ctx.job.sitemaps and ctx.request.state.seed):
        return []
    urls = robots.sitemaps or [f"{origin_of(ctx.request.url)}/sitemap.xml"]
    return [PageLink(url, Verdict.ADMITTED, is_sitemap=True) for url in urls]


def _exhausted_trap(ctx: FetchContext) -> str | None:
    state = ctx.request.state
    suspect = None if state.seed or state.check_only else detect.suspect(ctx.request.url, ctx.job)
    if suspect:
        sampler, repeats = ctx.context.cached((Sampler, ctx.claim.run), lambda _: Sampler()), 0
        if sampler.needs_count(suspect):
            repeats = ctx.cluster.trap_repeats(ctx.lease, ctx.claim.run, suspect.pattern)
        if repeats >= suspect.budget:
            return f"{suspect.rule}: {suspect.pattern}{suspect.doubt}"
        ctx.compares_page = sampler.compares(suspect, repeats)
    return None


def _parse(ctx: FetchContext, response: Response) -> Parsed | Failure:
    if ctx.claim.stalls >= STALLS_BEFORE_ISOLATION:
        return parse_in_child(ctx, response)
    return parse_response(ctx.job, ctx.extractor, ctx.request, response, ctx.compares_page)
