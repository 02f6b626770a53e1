"""A page's links and head in one pass that builds no tree, for jobs that need nothing else.

tests/parse/test_scan.py holds the result equal to that of lxml's whole tree.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from frostwork import Page
from lxml.html import HtmlElement

from everypage.model.agent import product_token
from everypage.parse.links import references_in
from everypage.parse.text import clean_title, title_of
from everypage.parse.tree import parse_html

# frostwork's time grows with the square of the nesting. parse/tree.py bounds that for any page.
_MAX_TAGS = 10_000
_MAX_UNCOUNTED_BYTES = 48 * 1024  # too few for many more tags than that
_PLAIN_TITLE = re.compile(r"(?:<title>([^<&]*+)</title>)?")


class Outline(NamedTuple):
    references: list[str]
    title: str | None
    head: HtmlElement | None  # has at least the `base`, `meta` and `link` elements that we obey


def scan(utf8: bytes, user_agent: str) -> Outline | None:
    """None for the few pages that only a whole tree reads right."""
    if len(utf8) > _MAX_UNCOUNTED_BYTES and utf8.count(b"<") > _MAX_TAGS:
        return None
    if b"\0" in utf8:  # frostwork deletes it, where libxml2 replaces it
        return None
    found = _selectors(user_agent).extract(utf8, encoding="utf-8").to_dict()
    title = found["title"] or ""
    if title == found["other_title"]:  # the first one is an image's
        return None
    if not found["declarations"] and (plain := _PLAIN_TITLE.fullmatch(title)):
        return Outline(found["references"], clean_title(plain[1] or ""), None)
    head = parse_html("".join([*found["declarations"], title]).encode())
    if list(references_in(head)):  # a refresh, whose place among the links is not known
        return None
    return Outline(found["references"], title_of(head), head)


@lru_cache(maxsize=64)
def _selectors(user_agent: str) -> Page:
    token = product_token(user_agent)
    for_us = f"[name*={token} i]" if re.fullmatch("[a-z]+", token) else "[name]"
    return (
        Page()
        .field_all(
            "references", ':is(a, area)::attr(href), :is(frame, iframe):not([src=""])::attr(src)'
        )
        .field_all(  # one selector, as each is tried on every element
            "declarations",
            f":is(base, meta, link):is(base, [name*=robots i], {for_us}, [http-equiv*=refresh i], "
            "[hreflang], [rel*=canonical i], [rel*=next i], [rel*=prev i])",
        )
        .field("title", "title")
        .field("other_title", ":is(svg, math, template) title")
    )
