import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everypage.model.url import canonical
from everypage.web.robots import MAX_ROBOTS_BYTES, Robots
from tests.support.conformance import CORPUS, expected

SITE = "http://a.test"
AGENT = "everypage/0.1"


def test_every_rfc_case_passes_except_those_we_dispute():
    cases = [c for c in expected("robots") if c["kind"] == "standard" and not c.get("doubtful")]
    differing = [
        (case["agent"], case["url"])
        for case in cases
        if case["allowed"]
        != Robots(base64.b64decode(case["robots_b64"]), SITE).allows(
            canonical(case["url"]), case["agent"]
        )
    ]
    assert len(cases) == 276
    # The suite lets a crawler called AB42bot ignore `User-agent: AB42bot`. We obey it.
    assert differing == [("AB42bot", f"http://example.com/{path}") for path in ("foo/bar", "")]


def test_the_files_of_real_sites_are_read():
    expected("robots")
    files = [Robots(path.read_bytes(), SITE) for path in (CORPUS / "robots" / "real").iterdir()]
    assert {robots.allows(f"{SITE}/search", AGENT) for robots in files} == {True, False}
    assert any(robots.sitemaps for robots in files)


@pytest.mark.parametrize(
    ("group", "agent", "applies"),
    [
        ("EveryPage/2", AGENT, True),
        ("every", AGENT, False),
        ("everypage-news", AGENT, False),
        ("us", AGENT, False),
        ("mybot", "Mozilla/5.0 (compatible; MyBot/1.0; +http://a.test/bot)", True),
        ("mybot", "Mozilla/5.0 (X11; Linux) Gecko/20100101 MyBot/1.0", True),
        ("mozilla", "Mozilla/5.0 (compatible; MyBot/1.0)", False),
        ("bot2", "bot2/1.0", True),
        ("bot22", "bot2/1.0", False),
    ],
)
def test_a_group_applies_only_to_the_product_it_names(group, agent, applies):
    robots = Robots(f"User-agent: {group}\nDisallow: /\nCrawl-delay: 2".encode(), SITE)
    assert robots.allows(f"{SITE}/a", agent) is not applies
    assert robots.crawl_delay(agent) == (2 if applies else None)


@pytest.mark.parametrize(
    ("written", "seconds"), [("0.5", 0.5), ("1e9", 1e9), ("abc", None), ("-1", None), ("nan", None)]
)
def test_a_crawl_delay_is_a_number_or_nothing(written, seconds):
    robots = Robots(f"\ufeffUser-agent: *\nCrawl-delay: {written}".encode(), SITE)
    assert robots.crawl_delay(AGENT) == seconds


@pytest.mark.parametrize("body", [b"", b"<html><p>Disallow: /</p></html>"])
def test_a_file_without_rules_allows_everything(body):
    assert Robots(body, SITE).allows(f"{SITE}/a", AGENT)


def test_rules_match_the_canonical_spelling():
    robots = Robots("User-agent: *\nDisallow: /é\nDisallow: /*?f[\nDisallow: /%7Ea".encode(), SITE)
    for path in ("/é", "/x?f[a]=1", "/~a"):
        assert not robots.allows(canonical(path, SITE), AGENT)


def test_sitemaps_are_resolved_and_bad_ones_left_out():
    body = b"Sitemap: /a.xml # main\rSITEMAP: http://[bad\nsitemap: http://A.test/a.xml"
    assert Robots(body, SITE).sitemaps == [f"{SITE}/a.xml"]


def test_a_rule_cut_by_the_size_limit_is_not_widened():
    start, cut = b"User-agent: *\nDisallow: /early\n#", b"\nDisallow: /"
    robots = Robots(start.ljust(MAX_ROBOTS_BYTES - len(cut)) + cut + b"private", SITE)
    assert robots.allows(f"{SITE}/public", AGENT)
    assert not robots.allows(f"{SITE}/early", AGENT)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([b"\nDisallow:", b"\nSitemap:", b"*", b"$", b"%"]) | st.binary()))
def test_junk_after_a_rule_does_not_undo_it(pieces):
    robots = Robots(b"User-agent: *\nDisallow: /private\n" + b"".join(pieces), SITE)
    assert not robots.allows(f"{SITE}/private", AGENT)
