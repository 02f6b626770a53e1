"""Spares Redis the links that this worker has already seen admitted."""

import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from everypage.job.link_filter import judge, link_depth, request_for
from everypage.model.links import PageLink, pack_links, unpack_links
from everypage.model.reason import Verdict
from everypage.model.request import CrawlRequest, shard_of
from everypage.model.request_options import RequestOptions
from everypage.model.result import Result
from everypage.scope.rules import Scope
from everypage.worker.fetch_context import FetchContext
from everypage.worker.parse_response import Parsed

# More would hold Redis up for too long, so they go through the ledger.
_MAX_LINKS_IN_FINISH = 2000
_MEMORY_BYTES = 8 * 2**20
_BYTES_PER_LINK = 220  # besides its URL

_Known = dict[
    str, tuple[int, bytes]
]  # plain GETs by URL: the depth it was admitted at, and its mark


def slow_link_detail(scope: Scope, url: str) -> str:
    """For the page that has such a link."""
    return f"{Verdict.SLOW_REGEX.rule}: {scope.why_slow(url)} on the link {url[:200]}"


def _is_spiders_plain_get(options: RequestOptions) -> bool:
    """All of a spider's links are follow-ups, and of those for one URL the first stands."""
    return options.carried is not None and options.is_plain_get


def leave_out_trap_links(ctx: FetchContext, parsed: Parsed) -> None:
    """A catch-all page that has used up its budget leads no deeper."""
    if not (copy := parsed.copy):
        return
    repeats = ctx.lease.retry_until_deadline(
        lambda: ctx.cluster.trap_repeats(ctx.lease, ctx.claim.run, copy.pattern)
    )
    if repeats >= copy.budget:
        parsed.links = [
            link.judged(Verdict.TRAP)
            if link.verdict == Verdict.ADMITTED and link.url in copy.relative_links
            else link
            for link in parsed.links
        ]


@dataclass(slots=True)
class Admissions:
    """The links of one page that its shard has yet to hear of."""

    known: _Known
    requests: list[CrawlRequest] = field(default_factory=list)
    marks: list[bytes] = field(default_factory=list)


class LinkCache:
    """Invariant: a remembered link is in the ledger, or in an earlier event of the same outbox."""

    def __init__(self, shards: int) -> None:
        self._shards = shards
        self._by_run: dict[Hashable, _Known] = {}
        self._bytes = 0

    def sort_out(self, ctx: FetchContext, links: Sequence[PageLink], result: Result) -> Admissions:
        """Add the links and their verdicts to `result`, and return those to offer in its finish."""
        claim, context, page = ctx.claim, ctx.context, ctx.request
        known = self._by_run.setdefault((claim.run, context.revision, claim.shard, claim.epoch), {})
        if links and context.job.max_depth != 0:
            context.notice_page(page.url)
        parent, marks, handed, offered = page.key, [], [], Admissions(known)
        timed = context.scope.has_regexes
        deeper, nofollow = page.depth + 1, Verdict.NOFOLLOW
        for position, link in enumerate(links):
            depth = link_depth(link, page.depth) if link.is_sitemap else deeper
            if (
                (remembered := known.get(link.url))
                and remembered[0] <= depth
                and link.verdict != nofollow
                and (not link.follow_up or _is_spiders_plain_get(link.follow_up.options))
            ):
                marks.append(remembered[1])
                continue
            started = time.monotonic() if timed else 0
            verdict = judge(context, link, position, depth)
            marks.append(mark := link.judged(verdict).mark)
            request = (
                request_for(context.scope, link, depth, parent)
                if verdict == Verdict.ADMITTED
                else None
            )
            if timed:  # each search has a bound of its own, and a page may have many slow links
                ctx.lease.deadline += time.monotonic() - started
                if verdict == Verdict.SLOW_REGEX and not result.detail:
                    result.detail = slow_link_detail(context.scope, link.url)
            if request is None:
                continue
            is_ours = shard_of(link.url, self._shards) == claim.shard
            if is_ours and len(offered.requests) < _MAX_LINKS_IN_FINISH:
                offered.requests.append(request)
                offered.marks.append(mark)
            else:
                handed.append(request)
        if links:
            redirects = unpack_links(result.link_marks, result.link_urls)
            result.link_marks += b"".join(marks)
            result.link_urls = pack_links([*redirects, *links])
            result.handed = result.handed + handed
        return offered

    def remember(self, offered: Admissions, letters: Iterable[str], *, limited: bool) -> None:
        """Under a page limit, the ledger may still refuse a link that was left to it."""
        for request, mark, letter in zip(offered.requests, offered.marks, letters, strict=True):
            if (letter != "s" or not limited) and request.options.is_plain_get:
                offered.known[request.url] = request.depth, mark
                self._bytes += _BYTES_PER_LINK + len(request.url)
        if self._bytes > _MEMORY_BYTES:
            self._by_run, self._bytes = {}, 0
