"""Keeps a busy worker's threads together on the core that has most room for them. Linux only.

Python runs one thread at a time anyway. Spread over cores, the threads spend much of their time
handing the GIL to each other and refilling caches.
"""

import os
import random
import time
from collections.abc import Mapping
from contextlib import suppress

import psutil

# Below this share of a core there is little to gain, and the kernel places threads best.
_BUSY_SHARE = 0.4
_WORTH_MOVING_SHARE = 0.25
_LOOK_SECONDS = 0.5


def choose_core(
    current: int | None, own_share: float, idle_shares: Mapping[int, float], coin: bool
) -> int | None:
    """None for any core. The coin keeps workers that share a core from all moving at once."""
    if own_share < _BUSY_SHARE:
        return None
    idlest = max(idle_shares, key=idle_shares.__getitem__)
    if current is None:
        return idlest
    gain = idle_shares[idlest] - (idle_shares[current] + own_share)
    return idlest if gain > _WORTH_MOVING_SHARE and coin else current


class CoreKeeper:
    def __init__(self) -> None:
        self._allowed = os.sched_getaffinity(0)
        self._core: int | None = None
        self._sample = time.monotonic(), time.process_time(), psutil.cpu_times(percpu=True)

    @staticmethod
    def is_possible() -> bool:
        """Not where cores are offline or hidden, or the operator has chosen a scheduling policy."""
        return (
            hasattr(os, "sched_setaffinity")
            and os.sched_getscheduler(0) == os.SCHED_OTHER
            and max(os.sched_getaffinity(0)) < len(psutil.cpu_times(percpu=True))
        )

    def step(self) -> float:
        then, cpu_then, cores_then = self._sample
        now, cpu_now, cores_now = time.monotonic(), time.process_time(), psutil.cpu_times(True)
        self._sample, seconds = (now, cpu_now, cores_now), now - then
        idle = {n: (cores_now[n].idle - cores_then[n].idle) / seconds for n in self._allowed}
        core = choose_core(self._core, (cpu_now - cpu_then) / seconds, idle, random.random() < 0.5)
        if core != self._core:
            self._core = core
            self._bind(core)
        return _LOOK_SECONDS

    def _bind(self, core: int | None) -> None:
        # Under SCHED_BATCH a thread that wakes does not interrupt the one that holds the GIL.
        cores, policy = (
            (self._allowed, os.SCHED_OTHER) if core is None else ({core}, os.SCHED_BATCH)
        )
        # Not by `native_id`: after a fork, the main thread's is still the parent's.
        for thread_id in map(int, os.listdir("/proc/self/task")):
            with suppress(OSError):  # it has ended, or a sandbox forbids this
                os.sched_setaffinity(thread_id, cores)
                os.sched_setscheduler(thread_id, policy, os.sched_param(0))
