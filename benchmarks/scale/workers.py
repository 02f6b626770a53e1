"""Pages a second with 1, 2, 4 and 8 workers on a site that answers in 200 ms.

Usage: python -m benchmarks.scale.workers [THREADS [SECONDS]]
Exits 1 if a step is below 90% of linear while the CPU is not full.
"""

import sys
import tempfile
import time
from pathlib import Path

import psutil

from everypage.frontier.nodes import list_nodes
from everypage.local.site import Site
from tests.support.project import Project
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

WORKERS = (1, 2, 4, 8)
LATENCY_SECONDS = 0.2
SETTLE_SECONDS = 2
TARGET_SHARE = 0.9
CPU_FULL_PERCENT = 90


def measure(project, site, threads, seconds):
    """Workers join one running crawl. Yields their number, pages a second and CPU use."""
    started = 0
    for workers in WORKERS:
        for _ in range(workers - started):
            project.start("worker", "--threads", threads)
        started = workers

        def all_busy(workers=workers):
            nodes = list_nodes(project.services.redis)
            return sum(node.details.busy > 0 for node in nodes) == workers

        wait_until(all_busy, 120, interval=0.2)
        time.sleep(SETTLE_SECONDS)
        visits, began = len(site.visits), time.monotonic()
        cpu_percent = psutil.cpu_percent(seconds)
        yield workers, (len(site.visits) - visits) / (time.monotonic() - began), cpu_percent


def main(threads=8, seconds=8):
    pages = round(sum(WORKERS) * threads / LATENCY_SECONDS * (seconds + 30))
    met = True
    with (
        tempfile.TemporaryDirectory() as directory,
        RedisServer() as redis,
        Site() as site,
        Project(Path(directory), redis_url=redis.url) as project,
    ):
        site.page("/item", html="<p>Some text.</p>" * 100, delay=LATENCY_SECONDS)
        seeds = "\n".join(site.url(f"/item?id={number}") for number in range(pages))
        (project.path / "seeds.txt").write_text(seeds)
        unlimited = ("--delay", 0, "--host-concurrency", 10_000, "--max-depth", 0)
        project.run("submit", "--seeds", "seeds.txt", *unlimited)
        project.start("writer")
        print(f"{threads} threads a worker, {psutil.cpu_count()} cores")
        for workers, rate, cpu_percent in measure(project, site, threads, seconds):
            if workers == 1:
                single = rate
            share = rate / (workers * single)
            met &= share >= TARGET_SHARE or cpu_percent >= CPU_FULL_PERCENT
            print(
                f"{workers} workers: {rate:.1f} pages/s, {share:.0%} of linear, CPU {cpu_percent}%"
            )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
