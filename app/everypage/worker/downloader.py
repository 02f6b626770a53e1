"""Sends a request at a moment when the host and the job allow it."""

import math

from everypage.fetch.credentials import request_headers
from everypage.fetch.fetcher import FetchRequest
from everypage.model.reason import Reason
from everypage.model.request_options import PLAIN, RequestOptions
from everypage.model.response import FetchError, Response
from everypage.model.url import host_of
from everypage.politeness.rate_limit import MAX_RESERVED_WAIT_MS
from everypage.politeness.robots import MAX_ROBOTS_BYTES
from everypage.worker.fetch_context import Defer, FetchContext
from everypage.worker.leases import Lease

# A longer wait belongs in the frontier, not in a thread.
_MAX_WAIT_MS = 1000
_GAP_KEPT_MS = 1500  # pace.lua waits 2 s for a sender, and then lets others go


def download_page(ctx: FetchContext, crawl_delay_ms: int) -> Response:
    job, state = ctx.job, ctx.request.state
    request = build_request(ctx, ctx.request.request_url, ctx.request.options)
    if state.check_only:  # GET, as many sites refuse HEAD. An answer that names no type is cut.
        request.content_types, request.max_body_bytes, request.truncate = ("none",), 1, True
    elif state.is_sitemap or (state.seed and "sitemap" in ctx.request.url.lower()):
        request.max_body_bytes = max(job.max_body_bytes, job.max_sitemap_bytes)
    else:
        request.content_types = job.content_types
    paced = ctx.claim.paced or crawl_delay_ms > 0
    return send(ctx, ctx.lease, request, crawl_delay_ms if paced else None)


def download_robots(ctx: FetchContext, lease: Lease, url: str, *, redirected: bool) -> Response:
    """`lease` holds a slot on the URL's host. A redirect has no queue, so it waits here."""
    request = build_request(ctx, url)
    request.max_body_bytes, request.truncate = MAX_ROBOTS_BYTES, True
    return send(ctx, lease, request, 0, patient=redirected)


def build_request(ctx: FetchContext, url: str, options: RequestOptions = PLAIN) -> FetchRequest:
    job = ctx.job
    own_host = ctx.lease.retry_until_deadline(lambda: ctx.context.sends_credentials_to(url))
    return FetchRequest(
        url,
        request_headers(
            job, url, own_host=own_host, kept_cookies=ctx.cookies, own_headers=options.headers
        ),
        timeout=job.timeout,
        max_body_bytes=job.max_body_bytes,
        allow_private=ctx.context.private_consent(host_of(url)),
        ca_bundle=job.ca_bundle,
        method=options.method,
        body=options.body,
        repeat=options.repeat,
    )


def send(
    ctx: FetchContext,
    lease: Lease,
    request: FetchRequest,
    crawl_delay_ms: int | None,
    *,
    patient: bool = False,
) -> Response:
    """With a `crawl_delay_ms`, even 0, the host's gap is taken just before the write."""
    now_ms = ctx.cluster.clock(lease)
    starts_ms: list[float] = []

    def await_gap(patient: bool) -> float:
        """Returns until when the request may be written. A starved thread may hear of it late."""
        while crawl_delay_ms is not None:
            kept_until_ms = now_ms() + _GAP_KEPT_MS
            wait_ms = ctx.cluster.pace(lease, request.url, crawl_delay_ms)
            if not wait_ms and now_ms() < kept_until_ms:
                return kept_until_ms
            if wait_ms > _MAX_WAIT_MS and not patient:
                raise Defer("the host's delay")
            ctx.lease.allow(wait_ms / 1000)
            lease.sleep(wait_ms / 1000)
        return math.inf

    def before_send() -> None:
        kept_until_ms = await_gap(patient)
        lease.require()
        if not request.repeat:  # as late as can be, as from here a crash leaves it unknown
            if not ctx.cluster.reserve_sending(lease, ctx.claim.run, ctx.request.key):
                raise Defer("another worker has sent it")
            if now_ms() > kept_until_ms:
                await_gap(patient=True)
            lease.require()
        for each in (lease, ctx.lease):
            each.allow(request.timeout)
        starts_ms.append(now_ms())

    def after_send() -> None:
        lease.sent = True
        # A proxy may sit on a request, so only its answer shows that the host has seen it.
        if not request.forwarded:
            start_gap()

    def start_gap() -> None:
        if crawl_delay_ms is not None:
            ctx.cluster.start_gap(lease, request.url)

    for step in ctx.request_steps:
        step.before_request(request)
    if ctx.job.rate:
        _await_rate(ctx, ctx.job.rate, patient)
    lease.allow(request.timeout)
    request.before_send, request.after_send = before_send, after_send
    request.cancel_token = lease.cancel_token
    try:
        return ctx.fetcher.fetch(request)
    except FetchError as error:
        if error.reason == Reason.PROXY:  # nothing reached the host
            starts_ms.clear()
        raise
    finally:
        if starts_ms:
            lease.spans += zip(starts_ms, [*starts_ms[1:], now_ms()], strict=True)
            if request.forwarded:
                start_gap()


def _await_rate(ctx: FetchContext, rate: float, patient: bool) -> None:
    while True:
        wait_ms, reserved = ctx.cluster.take_rate_token(ctx.claim.run, rate)
        if not reserved and not patient:
            raise Defer("rate", rest_ms=max(1, wait_ms - MAX_RESERVED_WAIT_MS // 2))
        ctx.lease.sleep(wait_ms / 1000)
        if reserved:
            return
