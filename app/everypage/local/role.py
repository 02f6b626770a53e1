"""The stack's own processes: workers, the writer, the scheduler."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

from everypage.local.child import Child
from everypage.local.lifeline import GuardedProcess


@dataclass(frozen=True)
class Role:
    """`env` is added to ours. Commands on one directory share the roles that have one name."""

    name: str
    argv: Sequence[str]
    env: Mapping[str, str] | None = field(default=None, repr=False)


class RoleChild(Child):
    process: GuardedProcess | None

    def __init__(self, role: Role, run_dir: Path, log_dir: Path, pass_fds: Sequence[int]) -> None:
        super().__init__(role.name, run_dir, log_dir)
        self._role = role
        self._pass_fds = pass_fds

    def _spawn(self, lock_fd: int, log: BinaryIO) -> GuardedProcess:
        return GuardedProcess(
            self._role.argv,
            env={**os.environ, **(self._role.env or {})},
            output=log,
            pass_fds=[lock_fd, *self._pass_fds],
        )

    def release(self) -> None:
        """Also kills the process and all that it started."""
        process, self.process = self.process, None
        if process:
            process.kill_group()
        super().release()


def stop_roles(children: Sequence[RoleChild], grace_seconds: float) -> None:
    """Stop the last first. Neighbours that differ by a number (`worker-1`) stop together."""
    try:
        for _, group in groupby(reversed(children), lambda child: child.name.rstrip("0123456789")):
            _stop_together(list(group), grace_seconds)
    finally:
        # Reached early by a second Ctrl-C.
        for child in children:
            child.release()


def _stop_together(children: Sequence[RoleChild], grace_seconds: float) -> None:
    deadline = time.monotonic() + grace_seconds
    for child in children:
        if child.process:
            child.process.terminate()
            child.process.send_signal(signal.SIGCONT)
    for child in children:
        if child.process:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(max(0, deadline - time.monotonic()))
        child.release()
