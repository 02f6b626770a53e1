"""Wait for a condition instead of sleeping."""

import time


def wait_until(condition, timeout=30.0, message="", *, interval=0.02, ignoring=()):
    """Return the first true value of `condition()`. An exception in `ignoring` means not yet."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if outcome := condition():
                return outcome
        except ignoring as error:
            outcome = error
        if time.monotonic() > deadline:
            awaited = message or getattr(condition, "__qualname__", "the condition")
            raise AssertionError(f"waited {timeout} s for {awaited}; last saw {outcome!r}")
        time.sleep(interval)
