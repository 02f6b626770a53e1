"""File locks as signs of life: the kernel frees one when its last holder ends, however it ends.

A lock belongs to the open file, so a child that inherits the descriptor holds it too.
"""

import fcntl
import os
from pathlib import Path
from typing import BinaryIO


def open_lock(path: Path) -> BinaryIO:
    """Open without locking. Closing the file gives up whatever lock it has by then."""
    return open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0)


def wait_for_lock(path: Path, *, shared: bool = False) -> BinaryIO:
    lock = open_lock(path)
    try:
        fcntl.flock(lock, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
    except BaseException:
        lock.close()
        raise
    return lock


def try_lock(path: Path, *, shared: bool = False) -> BinaryIO | None:
    lock = open_lock(path)
    try:
        fcntl.flock(lock, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock


def is_held(path: Path) -> bool:
    """Whether someone has the exclusive lock."""
    probe = try_lock(path, shared=True)
    if probe:
        probe.close()
    return probe is None
