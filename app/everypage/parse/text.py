"""Bytes to text, and a page's tree to the text that a reader sees."""

import re
from codecs import BOM_UTF8
from collections.abc import Set

from lxml import etree
from lxml.html import HtmlElement
from w3lib.encoding import (
    html_body_declared_encoding,
    html_encoding,
    http_content_type_encoding,
    read_bom,
    to_unicode,
)

from everypage.parse.prescan import prescan

MAX_TITLE_CHARS = 1000

# `noscript` is not here: we run no scripts, so its content is what we are shown.
HIDDEN_TAGS = frozenset({"script", "style", "template", "title", "iframe", "noframes", "noembed"})
_INLINE_TAGS = frozenset(
    {"a", "abbr", "b", "bdi", "big", "cite", "code", "del", "em", "font", "i", "ins", "kbd"}
    | {"mark", "q", "s", "small", "span", "strong", "sub", "sup", "time", "tt", "u", "var", "wbr"}
)
# Controls, and the overrides that reorder whatever is printed after them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff\ufffe\uffff]")


def encoding_of(url: str, body: bytes, content_type: str | None) -> str:
    """The Python codec named by the BOM, the header or `meta`, in that order, else a guess."""
    if declared := read_bom(body)[0] or http_content_type_encoding(content_type):
        return declared
    declared, unread = prescan(body)
    if not declared:
        rest = body if body.startswith(b"<?xml") else body[unread:]
        declared = html_body_declared_encoding(rest)
    if declared or body.isascii():
        return declared or "cp1252"
    return html_encoding(None, body, url=url)


def decode(body: bytes, encoding: str) -> str:
    """Decode as a browser does: the BOM goes, and an invalid byte becomes U+FFFD."""
    bom = read_bom(body)[1] or b""
    return to_unicode(body[len(bom) :], encoding)


def as_utf8(body: bytes, encoding: str) -> bytes:
    """Valid UTF-8 for libxml2, whose own decoders end the document at the first invalid byte."""
    if encoding in ("utf-8", "cp1252") and body.isascii():
        return body
    text = decode(body, encoding)
    if encoding == "utf-8" and "\ufffd" not in text:  # looking costs far less than encoding
        return body.removeprefix(BOM_UTF8)
    return text.encode()


def title_of(tree: HtmlElement) -> str | None:
    for title in tree.iter("title"):
        if next(title.iterancestors("svg", "math", "template"), None) is None:
            words = (title.text or "").split(maxsplit=MAX_TITLE_CHARS)[:MAX_TITLE_CHARS]
            return _UNPRINTABLE.sub("", " ".join(words))[:MAX_TITLE_CHARS].strip() or None
    return None


def visible_text(tree: HtmlElement, hidden: Set[str] = HIDDEN_TAGS) -> str:
    """The text outside scripts and styles, with single spaces between words and blocks."""
    pieces = []
    walk = etree.iterwalk(tree, events=("start", "end", "comment", "pi"))
    for event, element in walk:
        is_tag = event == "start" or event == "end"
        if is_tag and element.tag not in _INLINE_TAGS:
            pieces.append(" ")
        if event != "start":
            pieces.append(element.tail or "")
        elif element.tag in hidden:
            walk.skip_subtree()
        else:
            pieces.append(element.text or "")
    return " ".join("".join(pieces).split())
