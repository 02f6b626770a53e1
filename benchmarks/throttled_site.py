"""Crawls a local site that answers 429 above a rate, and reports the rate that we settle at.

python -m benchmarks.throttled_site [--limit 10] [--pages 500] [--limiter sliding]
"""

import argparse
import subprocess
import sys
import tempfile
import threading

from everypage.local.site import Reply, Site
from everypage.local.site.visit import Visit
from tests.support.throttling import LIMITERS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, default=10, help="requests a second")
    parser.add_argument("--pages", type=int, default=500)
    parser.add_argument("--limiter", choices=LIMITERS, default="sliding")
    parser.add_argument("--retry-after", help="seconds, sent with each 429")
    parser.add_argument("--workers", default="4")
    parser.add_argument("--host-concurrency", default="1")
    options = parser.parse_args()
    allows, lock = LIMITERS[options.limiter](options.limit), threading.Lock()

    def answer(visit: Visit) -> Reply:
        with lock:
            allowed = allows(visit.started)
        return (
            Reply(body="ok")
            if allowed
            else Reply(429, headers={"Retry-After": options.retry_after})
        )

    with Site() as site, tempfile.TemporaryDirectory() as directory:
        site.route("/robots.txt", Reply(404))
        site.page("/", [f"/{number}" for number in range(1, options.pages)])
        site.fallback = answer
        crawl = [sys.executable, "-m", "everypage", "crawl", site.url(), "--dir", directory]
        crawl += ["--delay", "0", "--workers", options.workers]
        crawl += ["--host-concurrency", options.host_concurrency]
        subprocess.run(crawl, check=True, capture_output=True)

    got = len({visit.path for visit in site.visits if visit.status == 200})
    refused = sum(visit.status == 429 for visit in site.visits)
    seconds = site.visits[-1].started - site.visits[0].started
    print(
        f"{got} of {options.pages} pages in {seconds:.1f} s: {got / seconds:.1f} a second, "
        f"with {refused / len(site.visits):.1%} of requests answered 429"
    )


if __name__ == "__main__":
    main()
