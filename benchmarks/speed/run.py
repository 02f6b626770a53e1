"""One measured crawl. It yields figures only if the crawler got every page."""

import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.speed.meter import Meter, RunFailed


def measure(crawler, site, timeout_seconds):
    prepared = crawler.prepare()
    site.log.take()
    with tempfile.TemporaryDirectory(prefix="speed-") as name:
        directory = Path(name)
        with Meter(directory) as meter:
            crawler.crawl(site, directory, meter, timeout_seconds, prepared)
        responses = site.log.take()
        try:
            check(site, responses, crawler.titles(directory))
        except RunFailed as error:
            raise meter.failure(error) from None
    pages = len(site.titles)
    requests = Counter(response.url for response in responses)
    return {
        "pages_per_cpu_second": pages / meter.cpu_seconds,
        "pages_per_second": pages / meter.seconds,
        "peak_pss_mb": meter.peak_pss_bytes / 1e6,
        "cpu_seconds": meter.cpu_seconds,
        "seconds": meter.seconds,
        "repeated_requests": sum(requests[url] - 1 for url in site.titles),
        "robots_requests": sum(n for url, n in requests.items() if url.endswith("/robots.txt")),
    }


def check(site, responses, stored_titles):
    served = {response.url for response in responses if response.status == 200}
    for fault, is_sound in (
        ("were never served", lambda url: url in served),
        ("have no row", lambda url: url in stored_titles),
        ("have a wrong title", lambda url: _words(stored_titles[url]) == _words(site.titles[url])),
    ):
        if urls := [url for url in site.titles if not is_sound(url)]:
            raise RunFailed(f"{len(urls)} of {len(site.titles)} pages {fault}, such as {urls[0]}")


def _words(title):
    return (title or "").split()
