"""The embedded stack: Redis and the roles, kept running for the length of a `with` block."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Self

from everypage.local.child import Child
from everypage.local.locks import is_held
from everypage.local.role import Role, RoleChild, stop_roles
from everypage.local.shared_redis import SharedRedis
from everypage.local.spares import dismiss_spares
from everypage.model.errors import Unavailable
from everypage.settings import Settings

__all__ = ["Role", "Stack", "embedded_redis", "running_pids"]

_TEND_INTERVAL_SECONDS = 0.2


class Stack:
    """Runs `roles`, and Redis if it is embedded, unless another command on the directory does.

    `around_roles` is entered once Redis answers, and left after the roles have stopped.
    `before_redis_stops` is called when this is the last command to leave the embedded Redis:
    after the roles have stopped, and while Redis still answers.
    """

    def __init__(
        self,
        settings: Settings,
        roles: Sequence[Role],
        *,
        around_roles: AbstractContextManager[None] | None = None,
        before_redis_stops: Callable[[], None] | None = None,
        grace_seconds: float = 15,
    ) -> None:
        self._settings = settings
        self._roles = roles
        self._around_roles = around_roles
        self._before_redis_stops = before_redis_stops
        self._grace_seconds = grace_seconds
        self._children: list[Child] = []
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            try:
                self._start(cleanup)
            except OSError as error:
                raise Unavailable(f"cannot use {self._settings.dir}: {error}") from error
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def check(self) -> None:
        """Raise `Unavailable`, with the end of its log, if a process keeps dying as it starts."""
        for child in self._children:
            child.check()

    def pids(self) -> dict[str, int]:
        return running_pids(self._settings)

    def _start(self, cleanup: ExitStack) -> None:
        run_dir, log_dir = _run_dir(self._settings), self._settings.dir / "logs"
        for directory in (self._settings.dir, log_dir, run_dir):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)

        keep_alive_fds = []
        if self._settings.embedded:
            shared = SharedRedis(self._settings, run_dir, log_dir)
            cleanup.callback(shared.leave)
            shared.start()
            self._children += [shared.keeper, shared.redis]
            cleanup.enter_context(_tending([shared.keeper, shared.redis]))
            cleanup.callback(self._before_leaving, shared)
            # If we are killed, Redis stays for the moment that our roles take to wind down.
            keep_alive_fds = [shared.keep_alive.fileno()]

        if self._around_roles:
            cleanup.enter_context(self._around_roles)
        if roles := [RoleChild(role, run_dir, log_dir, keep_alive_fds) for role in self._roles]:
            self._children += roles
            cleanup.callback(stop_roles, roles, self._grace_seconds)
            cleanup.enter_context(_tending(roles))
            dismiss_spares()

    def _before_leaving(self, shared: SharedRedis) -> None:
        if not shared.resign_unless_last() and self._before_redis_stops:
            self._before_redis_stops()


@contextmanager
def embedded_redis(
    settings: Settings, *, before_redis_stops: Callable[[], None] | None = None
) -> Iterator[None]:
    """Keep the private Redis running. Does nothing when `EVERYPAGE_REDIS_URL` names another."""
    if not settings.embedded:
        yield
        return
    with Stack(settings, [], before_redis_stops=before_redis_stops):
        yield


def running_pids(settings: Settings) -> dict[str, int]:
    """The live roles by name, with `redis` and `keeper`, whichever command started them."""
    pids = {}
    for path in sorted(_run_dir(settings).glob("*.pid")):
        if is_held(path) and (pid := path.read_text().strip()):
            pids[path.stem] = int(pid)
    return pids


def _run_dir(settings: Settings) -> Path:
    """Commands can share roles only if they use the same Redis."""
    if settings.embedded:
        return settings.dir / "run"
    return settings.dir / f"run-{hashlib.sha256(settings.frontier_url.encode()).hexdigest()[:8]}"


@contextmanager
def _tending(children: Sequence[Child]) -> Iterator[None]:
    """Start `children` now, and again from a thread whenever they are found dead."""
    done = threading.Event()

    def tend_all() -> None:
        for child in children:
            child.tend()

    def keep_tending() -> None:
        while not done.wait(_TEND_INTERVAL_SECONDS):
            tend_all()

    tend_all()
    thread = threading.Thread(target=keep_tending, name="supervisor", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
