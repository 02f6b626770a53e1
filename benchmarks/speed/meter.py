"""The time, CPU and memory of a command and of every process that descends from it. Linux only.

The kernel adds a process's CPU time to its parent's account when it is reaped. As a subreaper we
inherit every orphan, so once all are reaped our account holds the whole tree, however short-lived
or detached its members were.
"""

import ctypes
import os
import resource
import subprocess
import time
from contextlib import suppress

import psutil

from benchmarks.speed.environment import clean_variables

PR_SET_CHILD_SUBREAPER = 36
SAMPLE_SECONDS = 0.25
LINGER_SECONDS = 5


class Meter:
    """Counts the processes that are started inside its `with` block, and leaves none behind."""

    def __init__(self, directory):
        self._directory = directory
        self._output = directory / "output.log"
        self.peak_pss_bytes = 0

    def __enter__(self):
        if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
            raise OSError(ctypes.get_errno(), "cannot become a subreaper")
        self._bystanders = set(psutil.Process().children(recursive=True))
        self._cpu_before = _reaped_cpu_seconds()
        self._began = time.monotonic()
        return self

    def __exit__(self, error_type, *_):
        deadline = time.monotonic() + (0 if error_type else LINGER_SECONDS)
        while processes := self.processes():
            for process in processes:
                with suppress(psutil.NoSuchProcess, ChildProcessError):
                    if time.monotonic() > deadline:
                        process.kill()
                    os.waitpid(process.pid, os.WNOHANG)
            time.sleep(0.01)
        self.cpu_seconds = _reaped_cpu_seconds() - self._cpu_before

    def start(self, command, **variables):
        with self._output.open("ab") as output:
            return subprocess.Popen(
                command,
                cwd=self._directory,
                env=clean_variables() | variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def wait(self, process, timeout_seconds, each_sample=lambda: None):
        """Samples memory until `process` exits, and sets `seconds`. Raises if it fails."""
        while process.poll() is None:
            if time.monotonic() - self._began > timeout_seconds:
                raise self.failure(f"still running after {timeout_seconds:g} s")
            self.peak_pss_bytes = max(self.peak_pss_bytes, sum(map(_pss_bytes, self.processes())))
            each_sample()
            with suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_SECONDS)
        self.seconds = time.monotonic() - self._began
        if process.returncode:
            raise self.failure(f"exit status {process.returncode}")

    def processes(self):
        return set(psutil.Process().children(recursive=True)) - self._bystanders

    def failure(self, what):
        return RunFailed(f"{what}\n{self._output.read_text(errors='replace')[-2000:]}".strip())


class RunFailed(Exception):
    pass


def _reaped_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _pss_bytes(process):
    try:
        return process.memory_full_info().pss
    except psutil.Error:
        return 0
