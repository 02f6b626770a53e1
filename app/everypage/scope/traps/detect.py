"""Traps: families of URLs that keep coming while their pages say nothing new.

`suspect` names a URL's family, and `page_digest` hashes what its page says beyond the URL itself.
The frontier counts the pages of a family whose digest it has seen there before, and skips the
rest of the family once that count reaches the budget. Pages with their own content cost nothing.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import unquote

from everypage.model.job import Job
from everypage.model.user_regex import SlowRegex, UserRegex
from everypage.scope.rules import any_matches
from everypage.scope.traps import normalize
from everypage.scope.traps.url_shapes import Rule, read_query, shape_of

TRAP_RULES = tuple(rule.value for rule in Rule)

_BLATANT_BUDGET = 5
_MAX_PATTERN_CHARS = 300
_GROWING = (Rule.REPEATING_SEGMENTS, Rule.DEEP_PATH)


class Suspect(NamedTuple):
    pattern: str
    budget: int
    rule: Rule
    doubt: str = ""  # names a regex of `allow_traps` that ran out of time on the URL


def suspect(url: str, job: Job) -> Suspect | None:
    """The family of a canonical URL that could be part of a trap, unless the job allows it."""
    shape = shape_of(url)
    if shape is None:
        return None
    if (allowed := is_allowed(url, shape.rule, job)) is True:
        return None
    doubt = f"; {allowed}" if allowed else ""
    budget = min(job.trap_budget, _BLATANT_BUDGET) if shape.blatant else job.trap_budget
    return Suspect(_shortened(shape.pattern), budget, shape.rule, doubt)


def is_allowed(url: str, rule: Rule, job: Job) -> bool | SlowRegex:
    """Whether `allow_traps` lifts the rule for this URL, or which regex ran out of time."""
    if not job.allow_traps:
        return False
    if "all" in job.allow_traps or rule in job.allow_traps:
        return True
    return any_matches(_allowed_urls(job.allow_traps), url)


def page_digest(suspect: Suspect, url: str, visible_text: str, links: Sequence[str]) -> bytes:
    """Eight bytes that are equal for pages that say the same, in any order, apart from their URL.

    A page with neither text nor links, such as an image, cannot be compared and counts as new.
    So does a numbered page that leads to no higher number, since it cannot prolong its family.
    """
    strides = _strides(url, links) if suspect.rule is Rule.PAGINATION else None
    if strides == [] or not (visible_text or links):
        return blake2b(url.encode(), digest_size=8).digest()
    content = [*sorted(_own_words(suspect.rule, url, visible_text)), str(strides)]
    if suspect.rule not in _GROWING:  # there, relative links differ on every page
        content += sorted(_destinations(suspect.rule, url, links))
    return blake2b("\n".join(content).encode(errors="replace"), digest_size=8).digest()


def _strides(url: str, links: Sequence[str]) -> list[int]:
    """How far ahead a numbered page links. An endless pager always takes the same steps."""
    family, own_number = shape_of(url), _page_number(url)
    numbers = {_page_number(link) for link in links if shape_of(link) == family}
    return sorted(number - own_number for number in numbers if number > own_number)


def _page_number(url: str) -> int:
    address, _, query_text = url.partition("?")
    digits = re.findall(r"\d+", " ".join(read_query(query_text).pages) or address)
    return int(digits[-1][:30])


def _own_words(rule: Rule, url: str, text: str) -> set[str]:
    address, _, query_text = url.partition("?")
    query = read_query(query_text)
    prose, text = normalize.split_at_numbers(normalize.without_address(text.lower(), url))
    text = normalize.without_clocks(text)
    if rule is Rule.CALENDAR:
        text = normalize.without_dates(text, url)
    if query.pages or rule is Rule.PAGINATION:
        last_number = re.findall(r"\d+", address)[-1:]
        text = normalize.without_page_number(text, " ".join(query.pages or last_number))
    elif rule is Rule.PARAMETERS:  # `?p=7` is a post on one site and "page 7" on another
        text = re.sub(r"\bpage \d+", " ", text)
    if rule in _GROWING:
        # A depth counter only repeats the URL, as the breadcrumbs do.
        text = re.sub(r"\b(depth|level)\W{1,3}\d+", " ", text)
        from_url = set(re.findall(r"\w+", unquote(address.rpartition("/")[0]).lower()))
        from_url = {word for word in from_url if not word.isdigit()}
    else:
        from_url = normalize.filter_words(query)
    pieces = {*prose.split(), *text.split()}
    words = set(filter(str.isalpha, pieces))  # spares most of them the slow pattern
    words.update(re.findall(r"[^\W_]\w*(?:[.,-]\d+)*", " ".join(pieces - words)))
    return words - from_url


def _destinations(rule: Rule, url: str, links: Sequence[str]) -> set[str]:
    """Where links lead, without the steps to other dates, pages and filters."""
    own_address = url.partition("?")[0]
    steps = (Rule.PAGINATION, Rule.CALENDAR) if rule is Rule.CALENDAR else (Rule.PAGINATION,)
    destinations = set()
    for link in links:
        shape = shape_of(link)
        address, _, query_text = link.partition("?")
        if shape is None or not (shape.rule in steps or query_text):
            destinations.add(link)
        elif shape.rule not in steps:
            query = read_query(query_text)
            # On another path, a number may be an identifier under a name that we do not know.
            numbers = [pair for pair in query.others if re.search(r"=\d{1,9}$", pair)]
            kept = query.subjects + (numbers if address != own_address else [])
            destinations.add(f"{address}?{'&'.join(sorted(kept))}")
    return destinations


@lru_cache(maxsize=64)
def _allowed_urls(allow_traps: tuple[str, ...]) -> list[UserRegex]:
    return [UserRegex("allow_traps", value) for value in allow_traps if value not in TRAP_RULES]


def _shortened(pattern: str) -> str:
    if len(pattern) <= _MAX_PATTERN_CHARS:
        return pattern
    return f"{pattern[:_MAX_PATTERN_CHARS]}…{blake2b(pattern.encode(), digest_size=4).hexdigest()}"
