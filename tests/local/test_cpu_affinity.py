import os
import subprocess
import sys

import pytest

from everypage.local.cpu_affinity import CoreKeeper, choose_core


@pytest.mark.parametrize(
    ("current", "own_share", "idle_shares", "coin", "expected"),
    [
        (None, 0.1, {0: 0.9, 1: 1.0}, True, None),
        (1, 0.1, {0: 0.9, 1: 0.9}, True, None),
        (None, 0.9, {0: 0.2, 3: 0.6}, False, 3),
        (0, 0.95, {0: 0.0, 1: 1.0}, True, 0),
        (0, 0.5, {0: 0.0, 1: 1.0}, True, 1),
        (0, 0.5, {0: 0.0, 1: 1.0}, False, 0),
        (0, 0.5, {0: 0.0, 1: 0.3}, True, 0),
    ],
)
def test_only_a_busy_worker_is_bound_and_it_leaves_a_core_that_it_shares(
    current, own_share, idle_shares, coin, expected
):
    assert choose_core(current, own_share, idle_shares, coin) == expected


BIND_AND_RELEASE = """
import os, sys, threading, time
from everypage.local.cpu_affinity import CoreKeeper

if os.fork():  # as a worker is of the command
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
other = threading.Thread(target=threading.Event().wait, daemon=True)
other.start()
keeper = CoreKeeper()
for own_share in (1, 0):
    began, before = time.monotonic(), time.process_time()
    time.process_time = lambda: before + own_share * (time.monotonic() - began + 100)
    keeper.step()
    for thread in (0, other.native_id):
        print(len(os.sched_getaffinity(thread)), os.sched_getscheduler(thread))
"""


@pytest.mark.skipif(not CoreKeeper.is_possible(), reason="needs Linux's scheduler")
def test_every_thread_is_bound_while_busy_and_set_free_afterwards():
    done = subprocess.run([sys.executable, "-c", BIND_AND_RELEASE], capture_output=True, text=True)
    cores = len(os.sched_getaffinity(0))
    assert done.stdout == 2 * f"1 {os.SCHED_BATCH}\n" + 2 * f"{cores} {os.SCHED_OTHER}\n", (
        done.stderr
    )
