"""Crawls of generated sites, counting repeated marks as the frontier does."""

import hashlib
import random
from collections import Counter, deque
from datetime import date, timedelta
from urllib.parse import parse_qsl, urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everypage.model.job import Job
from everypage.model.url import canonical
from everypage.scope.traps.detect import page_digest, suspect
from everypage.scope.traps.sampling import COUNT_EVERY, PROOF_PAGES, Sampler

SITE = "http://a.test"
JOB = Job(name="test")


def crawl(start, page_at, limit):
    """Return how many pages were fetched, and the patterns under which some were skipped."""
    waiting, seen = deque([SITE + start]), {SITE + start}
    marks, repeats, trapped, fetched = set(), Counter(), set(), 0
    sampler = Sampler()
    random.seed(0)
    while waiting and fetched < limit:
        url = waiting.popleft()
        family = suspect(url, JOB)
        count = repeats[family.pattern] if family and sampler.needs_count(family) else 0
        if family and count >= family.budget:
            trapped.add(family.pattern)
            continue
        fetched += 1
        text, references = page_at(url.removeprefix(SITE))
        links = [canonical(reference, url) for reference in references]
        if family and sampler.compares(family, count):
            key = family.pattern, page_digest(family, url, f"Home Shop {text} © 2026 Acme", links)
            repeats[family.pattern] = max(0, repeats[family.pattern] + (1 if key in marks else -1))
            marks.add(key)
        waiting.extend(link for link in dict.fromkeys(links) if link not in seen)
        seen.update(links)
    return fetched, trapped


def word(seed):
    return hashlib.md5(str(seed).encode()).hexdigest()


def dated(url_format, text_of, days=None):
    start = date(2026, 1, 1)
    day_at = {f"{start:{url_format}}": start}

    def page_at(target):
        day = day_at[target]
        step = timedelta(1 if "%d" in url_format else 31)
        near = [d for d in (day - step, day + step) if days is None or 0 <= (d - start).days < days]
        near = near if "%d" in url_format else [d.replace(day=15) for d in near]
        day_at.update({f"{d:{url_format}}": d for d in near})
        return text_of(day), [f"{d:{url_format}}" for d in near]

    return f"{start:{url_format}}", page_at


def numbered(prefix, text_of, last=None, links_of=lambda n: []):
    def page_at(target):
        n = int(target.removeprefix(prefix)) if target.startswith(prefix) else None
        if n is None:
            return word(target), []
        return text_of(n), links_of(n) + ([] if n == last else [f"{prefix}{n + 1}"])

    return f"{prefix}1", page_at


def facets(target):
    chosen = dict(parse_qsl(target.partition("?")[2]))
    options = [(name, f"{name}{n}") for name in ("color", "size", "fit", "sort") for n in range(9)]
    links = [f"?{urlencode(chosen | {name: value})}" for name, value in options]
    return f"Filters: {' '.join(chosen.values())}. 3 shirts", links


GRID = " ".join(map(str, range(1, 29)))
TRAPS = {
    "days": dated("/events/%Y/%m/%d/", lambda d: f"Nothing on {d:%A, %d %B %Y}"),
    "iso_days": dated("/events?on=%Y-%m-%d", lambda d: f"Events for {d}: none"),
    "compact_days": dated("/events?date=%Y%m%d", lambda d: f"{d:%d.%m.%Y} keine Termine"),
    "months": dated("/cal?year=%Y&month=%m", lambda d: f"{d:%B %Y} Mo Tu We {GRID}"),
    "month_paths": dated("/calendar/%Y-%m", lambda d: f"Calendar {d.year}/{d.month}"),
    "month_offsets": numbered("/calendar/", lambda n: f"Month {n}"),
    "empty_pages": numbered("/list?page=", lambda n: f"Page {n}. No results. {n - 1} {n} {n + 1}"),
    "empty_paths": numbered("/blog/page/", lambda n: f"Showing {n * 10}-{n * 10 + 9} of 0"),
    "timed_pages": numbered("/list?p=", lambda n: f"Page {n} made in 0.{n} seconds"),
    "segments": ("/a/", lambda target: (f"You are at {target}", ["a/", "b/"])),
    "new_segments": ("/a/", lambda target: ("Welcome", [f"{word(target)}/"])),
    "facets": ("/shop", facets),
    "sessions": ("/?sid=1", lambda target: ("Hello", [f"/{p}?sid={word(target)}" for p in "ab"])),
}
REAL = {
    "products": (5000, numbered("/product?id=", lambda n: f"Product {n}", 5000)),
    "sold_out": (500, numbered("/product?id=", lambda n: "Sold out", 500)),
    "unknown_id": (500, numbered("/p?lang=de&nr=", lambda n: f"Artikel {n}", 500)),
    "pages": (300, numbered("/list?page=", lambda n: f"Page {n} {word(n)}", 300)),
    "numbered_items": (300, numbered("/page/", lambda n: f"Item {n}-1 Item {n}-2", 300)),
    "prices": (300, numbered("/list?page=", lambda n: f"Item {n * 10} Item {n * 10 + 1}", 300)),
    "gallery": (600, numbered("/pics?page=", lambda n: "", 300, lambda n: [f"/pic?id={n}"])),
    "album": (600, numbered("/pics?page=", lambda n: "", 300, lambda n: [f"/pic?nr={n}"])),
    "news": (400, dated("/news/%Y/%m/%d/", lambda d: f"{d} {word(d)}", 400)),
    "story_numbers": (400, dated("/%Y/%m/%d", lambda d: f"{d} Story {d.toordinal() % 3000}", 400)),
    "rates": (400, dated("/rates?date=%Y-%m-%d", lambda d: f"{d} 1.{d.toordinal() % 9999}", 400)),
}


@pytest.mark.parametrize("name", TRAPS)
def test_an_endless_site_ends_and_names_its_pattern(name):
    fetched, trapped = crawl(*TRAPS[name], limit=1000)
    assert fetched < 3 * JOB.trap_budget
    assert trapped and all(pattern.startswith("a.test/") for pattern in trapped)


@pytest.mark.parametrize("real", [5, 40, 333])
def test_a_listing_that_turns_endless_ends_although_it_was_sampled(real):
    site = numbered("/list?page=", lambda n: word(n) if n <= real else "No results")
    fetched, trapped = crawl(*site, limit=1000)
    assert trapped and fetched <= real + 2 * JOB.trap_budget + COUNT_EVERY


@pytest.mark.parametrize("length", [16, 64, 200])
def test_a_listing_that_starts_over_ends_although_it_was_sampled(length):
    fetched, trapped = crawl(*numbered("/list?page=", lambda n: word(n % length)), limit=2000)
    assert trapped and fetched <= length + JOB.trap_budget + 60 * length**0.5


def test_a_family_is_sampled_only_until_its_first_repeat():
    sampler, family = Sampler(), suspect(f"{SITE}/list?page=1", JOB)
    compared = [sampler.compares(family, 0) for _ in range(1000)]
    assert all(compared[:PROOF_PAGES]) and 25 < sum(compared) < 70
    assert all(sampler.compares(family, repeats) for repeats in [1] + [0] * 100)


@pytest.mark.parametrize("name", REAL)
def test_a_real_site_is_crawled_whole(name):
    pages, site = REAL[name]
    assert crawl(*site, limit=10_000) == (pages, set())


@pytest.mark.parametrize(
    ("target", "pattern"),
    [
        ("/docs/3.11/intro.html", None),
        ("/2024/01/01/a-long-story", None),
        ("/2024/05/123", None),
        ("/item?id=7", None),
        ("/room/5/2024-05/", "a.test/room/5/{date}/"),
        ("/forum?topic=3&start=20", "a.test/forum?topic=3&start={n}"),
        ("/shop?sort=up", "a.test/shop?sort=*"),
        ("/shop?size=m&cat=2&sort=up", "a.test/shop?cat=2&*&*"),
        ("/a/b/a/c/a", "a.test/**/a/**/a/**/a/**"),
    ],
)
def test_a_pattern_covers_one_subject(target, pattern):
    family = suspect(SITE + target, JOB)
    assert (family and family.pattern) == pattern


@pytest.mark.parametrize(
    ("allowed", "lifted"),
    [("all", True), ("calendar", True), (r"/cal/\d", True), ("pagination", False), ("/x", False)],
)
def test_the_user_can_lift_a_rule(allowed, lifted):
    job = Job(name="test", allow_traps=(allowed,))
    assert (suspect(f"{SITE}/cal/2024/05", job) is None) is lifted


PIECES = st.sampled_from([*"/?&=-%², a1", "2024", "05", "page", "date", "id", "may", "9" * 5000])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(PIECES, max_size=10), st.lists(PIECES, max_size=10))
def test_any_suspect_page_can_be_marked(target, text):
    url = canonical(f"{SITE}/{''.join(target)}")
    if family := suspect(url, JOB):
        assert len(family.pattern) < 400
        assert len(page_digest(family, url, "".join(text), [url])) == 8


@pytest.mark.parametrize("spelling", ["/page/{}", "/list?page={}"])
@pytest.mark.parametrize("fanout", [2, 10, 999])
def test_a_finite_tree_of_numbered_pages_is_no_trap_however_little_they_say(spelling, fanout):
    def page_at(target):
        number = int(target.removeprefix(spelling.format("")))
        children = range(number * fanout + 1, min((number + 1) * fanout + 1, 1000))
        return f"Page {number}", [spelling.format(each) for each in (0, *children)]

    assert crawl(spelling.format(0), page_at, 2000) == (1000, set())
