"""Which of a family's pages to compare with the earlier ones, which costs more than their crawl.

Invariant: every page is compared once a repeat is known. So sampling can let a trap run for
longer, but never counts a repeat without the new pages that would earn it back.
"""

import random
from dataclasses import dataclass

from everypage.scope.traps.detect import Suspect

PROOF_PAGES = 3  # compared before any is left out
COUNT_EVERY = 8  # of the pages that are left out, few are worth a question to the frontier
_MIN_BUDGET = 50  # a smaller one asks for a trap to be cut sooner than a sample can
_MAX_GAP = 50
_MAX_FAMILIES = 10_000


@dataclass(slots=True)
class _Family:
    pages: int = 0
    next_compared: int = 0
    has_repeated: bool = False


class Sampler:
    """One worker's view of one pass. Threads that race on it only move a sample by a page."""

    def __init__(self) -> None:
        self._families: dict[str, _Family] = {}

    def needs_count(self, suspect: Suspect) -> bool:
        """Whether `compares` must be given the frontier's count for the next page, not 0."""
        family = self._families.get(suspect.pattern)
        if family is None or family.has_repeated:
            return True
        return family.pages + 1 >= family.next_compared or family.pages % COUNT_EVERY == 0

    def compares(self, suspect: Suspect, repeats: int) -> bool:
        """For each page that is about to be fetched. `repeats` is the frontier's count."""
        if suspect.budget < _MIN_BUDGET:
            return True
        if len(self._families) >= _MAX_FAMILIES:
            self._families.clear()
        family = self._families.setdefault(suspect.pattern, _Family())
        family.pages += 1
        if repeats:
            family.has_repeated = True
        if family.has_repeated or family.pages < PROOF_PAGES:
            return True
        if family.pages < family.next_compared:
            return False
        # A repeat takes two samples, so a trap gets at most one more budget. The gap varies, or
        # it could keep step with a cycle.
        family.next_compared = family.pages + random.randint(1, min(suspect.budget // 2, _MAX_GAP))
        return True
