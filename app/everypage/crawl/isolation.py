"""Reads a page in a child process, once it has been in the hands of two workers that stalled.

Most such pages were bystanders. Only the child's death or timeout convicts one.
"""

import math
import os
import pickle
import signal
import subprocess
import sys
import threading

from everypage.crawl.reading import Reading, read_page
from everypage.crawl.turn import Turn
from everypage.model.exchange import Response
from everypage.model.reason import Reason
from everypage.parse.extract import Extractor
from everypage.policy.retry import Failure
from everypage.web.request import Dropped

STALLS_BEFORE_ISOLATION = 2

_children = threading.Semaphore(2)


def read_in_child(turn: Turn, response: Response) -> Reading | Failure:
    seconds = math.ceil(turn.lease.margin_seconds)
    while not _children.acquire(timeout=1):
        turn.lease.allow(1)
        if turn.lease.lost:
            raise Dropped
    try:
        turn.lease.allow(seconds)
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__, str(seconds)],
            input=pickle.dumps((sys.path, turn.job, turn.entry, response)),
            stdout=subprocess.PIPE,
        )
    finally:
        _children.release()
    if child.returncode == 0 and child.stdout:
        reading: Reading | Failure = pickle.loads(child.stdout)
        return reading
    if -child.returncode in (signal.SIGTERM, signal.SIGINT):  # the worker is being stopped
        raise Dropped
    if -child.returncode == signal.SIGALRM:
        detail = f"reading it took more than {seconds} s"
    else:
        detail = f"the process that read it died with status {child.returncode}"
    return Failure(Reason.POISON, detail, response.status, response.latency_ms, lasting=True)


def _serve_parent(seconds: int) -> None:
    # The kernel ends it, even inside C code and even if the parent is gone.
    signal.alarm(seconds)
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a hook may print
    sys.path[:], job, entry, response = pickle.load(sys.stdin.buffer)
    with answer:
        pickle.dump(read_page(job, Extractor(job), entry, response), answer)


if __name__ == "__main__":
    _serve_parent(int(sys.argv[1]))
