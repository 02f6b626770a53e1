"""The lists through which other programs hand us seeds.

Invariant: a pushed seed is in one of the three lists until SQL has committed its row.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from redis.exceptions import OutOfMemoryError

from everypage.frontier.connection import RedisClient
from everypage.frontier.keys import PUSHED_SEEDS, REJECTED_SEEDS, TAKEN_SEEDS
from everypage.frontier.shard import run_script

_SEEDS_PER_TAKE = 2000


def take(client: RedisClient) -> list[bytes]:
    """Oldest first, beginning with any that an earlier taker left unsettled."""
    newest_first = run_script(client, "take_pushed", (PUSHED_SEEDS, TAKEN_SEEDS), _SEEDS_PER_TAKE)
    return list(reversed(newest_first))


def wait_for_push(client: Any, seconds: int) -> bool:
    """Returns False if it could not wait: a full Redis refuses the command."""
    with suppress(OutOfMemoryError):
        client.blmove(PUSHED_SEEDS, TAKEN_SEEDS, seconds, "RIGHT", "LEFT")
        return True
    return False


def settle(client: RedisClient, verdicts: Iterable[tuple[bytes, bytes]]) -> None:
    """Each seed comes with its record for the rejected list, which is empty if SQL has it."""
    arguments = (part for verdict in verdicts for part in verdict)
    run_script(client, "settle_pushed", (TAKEN_SEEDS, REJECTED_SEEDS), *arguments)
