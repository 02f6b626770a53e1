"""What everypage costs apart from its speed: start-up, exit, an idle stack, a worker's memory.

Run `python -m benchmarks.footprint`. Needs Linux and nginx, and 32 KB of temporary disk a page.
"""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil

from benchmarks.speed.crawlers import CRAWLERS
from benchmarks.speed.environment import EVERYPAGE, clean_variables
from benchmarks.speed.meter import Meter, RunFailed
from benchmarks.speed.run import check
from benchmarks.speed.works import serve
from everypage.local.redis_binary import find_redis_server

SETTLE_SECONDS = 5
SHORT_CRAWL_PAGES = 500


def help_time(options):
    def once():
        began = time.monotonic()
        subprocess.run(
            [EVERYPAGE, "--help"], env=clean_variables(), check=True, capture_output=True
        )
        return time.monotonic() - began

    once()  # fills the bytecode and file caches
    yield row("`--help`", [once() for _ in range(options.rounds * 3)], "s", limit=0.3)


def start_and_exit(options):
    crawler, starts, exits = CRAWLERS[options.mode], [], []
    with scratch() as site_directory, serve("A", SHORT_CRAWL_PAGES, site_directory) as site:
        for _ in range(options.rounds):
            with scratch() as directory:
                with Meter(directory) as meter:
                    began = time.time()
                    meter.wait(meter.start(crawler.command(site, directory)), 300)
                    ended = time.time()
                responses = site.log.take()
                check(site, responses, crawler.titles(directory))
            starts.append(min(response.began for response in responses) - began)
            exits.append(ended - max(response.ended for response in responses))
    yield row("From starting `crawl` to its first request", starts, "s", limit=3)
    yield row("From the last response to exit", exits, "s", limit=2)


def idle_cpu(options):
    with scratch() as directory, Meter(directory) as meter:
        stack = meter.start([EVERYPAGE, "up", "--dir", directory / "data"])
        deadline = time.monotonic() + 60
        while not worker_pid(directory):
            if stack.poll() is not None or time.monotonic() > deadline:
                raise meter.failure("`up` started no worker")
            time.sleep(0.1)
        time.sleep(SETTLE_SECONDS)
        before, began = cpu_seconds(meter.processes()), time.monotonic()
        time.sleep(options.idle_seconds)
        if stack.poll() is not None:
            raise meter.failure("`up` exited")
        processes = meter.processes()
        percent = 100 * (cpu_seconds(processes) - before) / (time.monotonic() - began)
        stack.send_signal(signal.SIGTERM)
    yield row(f"An idle `up`, over {len(processes)} processes", [percent], "% of a core", limit=2)


def worker_memory(options):
    """The worker's highest RSS by the time that each number of pages was served, in one crawl."""
    crawler, sizes = CRAWLERS[options.mode], sorted(set(options.pages))
    responses, served, pids, peaks_mb = [], set(), set(), dict.fromkeys(sizes, 0.0)

    def sample():
        with suppress(psutil.NoSuchProcess):
            if pid := worker_pid(directory):
                rss_mb = psutil.Process(pid).memory_info().rss / 1e6
                pids.add(pid)
                for size in sizes:
                    if len(served) < size:
                        peaks_mb[size] = max(peaks_mb[size], rss_mb)
        responses.extend(latest := site.log.take())
        served.update(response.url for response in latest if response.url in site.titles)

    with scratch() as directory, serve("A", sizes[-1], directory / "site") as site:
        with Meter(directory) as meter:
            meter.wait(meter.start(crawler.command(site, directory)), 300 + sizes[-1] / 20, sample)
        check(site, responses + site.log.take(), crawler.titles(directory))
        if len(pids) != 1:
            raise meter.failure(f"saw {len(pids)} worker processes, where one must last the crawl")
    for size, peak_mb in peaks_mb.items():
        yield row(f"A 32-thread worker's peak RSS by {size:,} pages", [peak_mb], "MB", limit=150)
    if len(sizes) > 1:
        growth_mb = peaks_mb[sizes[-1]] - peaks_mb[sizes[0]]
        yield f"| Its growth from {sizes[0]:,} to {sizes[-1]:,} | {growth_mb:.2f} MB | flat | |"


def worker_pid(directory):
    with suppress(FileNotFoundError, ValueError):
        return int((directory / "data/run/worker-1.pid").read_text())


def cpu_seconds(processes):
    """User and system time, with that of the children that they have reaped."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="footprint-") as name:
        yield Path(name)


def row(what, values, unit, limit):
    spread = f" ({min(values):.2f}–{max(values):.2f})" if len(values) > 1 else ""
    result = "met" if median(values) < limit else "**missed**"
    return f"| {what} | {median(values):.2f}{spread} {unit} | under {limit:g} | {result} |"


PARTS = {"help": help_time, "start": start_and_exit, "idle": idle_cpu, "memory": worker_memory}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.footprint", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--rounds", type=int, default=3, help="short crawls to time (3)")
    add("--idle-seconds", type=int, default=30, help="how long to watch the idle stack (30)")
    add("--pages", nargs="+", type=int, default=[10_000, 100_000], help="when to read memory")
    modes = [name for name in CRAWLERS if name.startswith("everypage")]
    add("--mode", choices=modes, default="everypage-bodies", help="(everypage-bodies)")
    options = parser.parse_args()
    if min(options.rounds, options.idle_seconds, *options.pages) < 1:
        parser.error("--rounds, --idle-seconds and --pages must be 1 or more")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    find_redis_server()  # A first download must not count as start-up.
    print("| Figure | Median (range) | Target | Result |\n|---|--:|---|---|", flush=True)
    failed = False
    for part in options.parts:
        try:
            print(*PARTS[part](options), sep="\n", flush=True)
        except (RunFailed, subprocess.CalledProcessError) as error:
            print(f"{part}: FAILED: {error}", file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
