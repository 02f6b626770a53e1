"""Rewrites a page that is too deeply nested, or has too many attributes, for libxml2's trees."""

import re
from html import escape
from itertools import islice
from typing import Any

from lxml import etree

# Browsers also stop nesting at about this depth, and attach deeper elements side by side.
_MAX_DEPTH = 512
# The parser searches all open elements for each end tag, so they too must be few.
_MAX_OPEN_ELEMENTS = 1024
_MAX_ATTRIBUTES = 500
_RAW_TEXT_TAGS = {"script", "style", "xmp", "iframe", "noembed", "noframes", "plaintext"}
_TEXT_ONLY_TAGS = _RAW_TEXT_TAGS | {"title", "textarea"}


def simplified(utf8: bytes) -> bytes:
    """The same elements and text, in the same order, without the comments."""
    writer = _Writer()
    target: Any = writer  # lxml's stubs ask for callbacks that are optional
    parser = etree.HTMLParser(target=target, encoding="utf-8", huge_tree=True)
    for piece in re.finditer(rb"[^>]+>?|>", utf8):
        writer.just_opened = None
        parser.feed(piece[0])
        tag = writer.just_opened
        if writer.depth > _MAX_OPEN_ELEMENTS and tag and tag not in _TEXT_ONLY_TAGS:
            writer.closing_early = True
            parser.feed(f"</{tag}>".encode())
            writer.closing_early = False
    parser.close()
    return "".join(writer.pieces).encode()


class _Writer:
    """A parser target, which builds no tree and so has none of a tree's limits."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.depth = 0
        self.just_opened: str | None = None
        self.closing_early = False  # the end tag is ours, and the element's text is still to come
        self._open_deep_tag: str | None = None
        self._in_raw_text = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._close_deep_tag()
        self.depth += 1
        self.just_opened = tag
        if self.depth > _MAX_DEPTH:
            self._open_deep_tag = tag
        self._in_raw_text = tag in _RAW_TEXT_TAGS
        kept = islice(attributes.items(), _MAX_ATTRIBUTES)
        written = "".join(f' {name}="{escape(value)}"' for name, value in kept)
        self.pieces.append(f"<{tag}{written}>")

    def end(self, tag: str) -> None:
        if not self.closing_early:
            self._close_deep_tag()
        if self.depth <= _MAX_DEPTH:
            self.pieces.append(f"</{tag}>")
        self.depth -= 1
        self.just_opened = None
        self._in_raw_text = False

    def data(self, text: str) -> None:
        self.pieces.append(text if self._in_raw_text else escape(text))

    def close(self) -> None:
        self._close_deep_tag()

    def _close_deep_tag(self) -> None:
        if self._open_deep_tag:
            self.pieces.append(f"</{self._open_deep_tag}>")
            self._open_deep_tag = None
