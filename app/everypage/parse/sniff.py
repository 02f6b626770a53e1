"""What a body is, from its declared type and its first bytes."""

import re
from typing import Literal

from everypage.parse.text import decode, encoding_of

HEAD_BYTES = 16 * 1024

_SIGNATURE = re.compile(
    rb"\s{0,64}%PDF-|%!PS-Adobe-|\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....(?:WEBP|WAVE|AVI )"
    rb"|II\*\0|MM\0\*|BM....\0\0\0\0|\0\0[\x01\x02]\0|\0...ftyp|ID3[\x02-\x04]|OggS\0|\x1aE\xdf\xa3"
    rb"|PK\x03\x04|\x1f\x8b\x08|Rar!\x1a|7z\xbc\xaf|\xd0\xcf\x11\xe0|wOF[F2]|\x7fELF",
    re.DOTALL,
)
_BINARY_CHARACTER = re.compile("[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")
_ROOT = re.compile(
    r"(?:\s|<\?[^>]*+>|<!--.*?-->|<!DOCTYPE[^>\[]*+(?:\[.*?\]\s*)?>)*+<((?:[\w.-]+:)?[\w.-]+)",
    re.DOTALL | re.IGNORECASE,
)
_MARKUP = re.compile(r"\s*<(?:!doctype html|!--|[a-z][a-z0-9]*[\s/>])", re.IGNORECASE)
_UNTOLD_TYPES = {"unknown/unknown", "application/unknown", "*/*", "application/octet-stream"}


def sniff(url: str, body: bytes, content_type: str) -> Literal["html", "json", "text", "other"]:
    """A declared type is believed, unless the body opens with a binary format's signature."""
    if _SIGNATURE.match(body):
        return "other"
    # Of a header that was sent twice, browsers take the last.
    media_types = re.findall(r"(?:^|,)\s*([\w*.+-]+/[\w*.+-]+)", content_type.lower())
    media_type = media_types[-1] if media_types else "*/*"
    if media_type in ("text/html", "application/xhtml+xml"):
        return "html"
    if media_type.endswith(("/json", "+json")):
        return "json"
    if media_type in _UNTOLD_TYPES:
        return _by_content(head_text(url, body, content_type))
    if media_type in ("text/xml", "application/xml"):
        return "html" if root_tag(head_text(url, body, content_type)) == "html" else "other"
    return "text" if media_type.startswith("text/") else "other"


def head_text(url: str, body: bytes, content_type: str) -> str:
    head = body[:HEAD_BYTES]
    return decode(head, encoding_of(url, head, content_type))


def root_tag(head: str) -> str | None:
    """The name of the element that opens a document, as written there."""
    found = _ROOT.match(head)
    return found[1] if found else None


def root_offset(head: str) -> int:
    """How many characters come before the root element."""
    found = _ROOT.match(head)
    return found.start(1) - 1 if found else 0


def _by_content(head: str) -> Literal["html", "json", "text", "other"]:
    root = (root_tag(head) or "").lower()
    if root == "html":
        return "html"
    if root in ("svg", "rss", "feed", "urlset", "sitemapindex") or head.startswith("<?xml"):
        return "other"
    if _MARKUP.match(head):
        return "html"
    if _BINARY_CHARACTER.search(head):
        return "other"
    return "json" if re.match(r'\s*(?:\{\s*["}]|\[\s*[\[\]{"\d])', head) else "text"
