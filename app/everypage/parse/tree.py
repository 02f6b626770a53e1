"""HTML to one lxml tree that holds the whole page, however broken the markup is."""

import threading
from html import escape
from typing import Any

from lxml import etree
from lxml.html import HtmlComment, HtmlElement, HtmlProcessingInstruction

# Browsers also stop nesting at about this depth, and attach deeper elements side by side.
_MAX_DEPTH = 512
_RAW_TEXT_TAGS = {"script", "style", "xmp", "iframe", "noembed", "noframes", "plaintext"}

_per_thread = threading.local()  # threads that share a parser take turns


def parse_html(utf8: bytes) -> HtmlElement:
    parser = _parser()
    root = etree.fromstring(utf8, parser)
    if any(error.type_name == "ERR_RESOURCE_LIMIT" for error in parser.error_log):
        # libxml2 has dropped all that follows the element that was nested too deep.
        target: Any = _Flattener()  # lxml's stubs ask for callbacks that are optional
        flattening = etree.HTMLParser(target=target, encoding="utf-8", huge_tree=True)
        root = etree.fromstring(etree.fromstring(utf8, flattening), parser)
    if root is None:
        root = etree.fromstring(b"<html><body></body></html>", parser)
    _adopt_strays(root)
    return root


def _parser() -> "etree.HTMLParser[HtmlElement]":
    if not hasattr(_per_thread, "parser"):
        parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, collect_ids=False)
        # lxml.html's own lookup calls into Python for every element that is touched.
        parser.set_element_class_lookup(
            etree.ElementDefaultClassLookup(HtmlElement, HtmlComment, HtmlProcessingInstruction)
        )
        _per_thread.parser = parser
    return _per_thread.parser  # type: ignore[no-any-return]


def _adopt_strays(root: HtmlElement) -> None:
    """Move what follows `</html>`, which libxml2 puts in further roots, to the body's end."""
    strays = list(root.itersiblings(etree.Element))
    if strays:
        body = root.find("body")
        for stray in strays:
            for wrapper in list(stray.iter("html", "body")):
                wrapper.tag = "div"
            (root if body is None else body).append(stray)


class _Flattener:
    """A parser target, which has no depth limit, that writes the page again less deeply nested."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._depth = 0
        self._open_deep_tag: str | None = None
        self._in_raw_text = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._close_deep_tag()
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            self._open_deep_tag = tag
        self._in_raw_text = tag in _RAW_TEXT_TAGS
        written = "".join(f' {name}="{escape(value)}"' for name, value in attributes.items())
        self._pieces.append(f"<{tag}{written}>")

    def end(self, tag: str) -> None:
        self._close_deep_tag()
        if self._depth <= _MAX_DEPTH:
            self._pieces.append(f"</{tag}>")
        self._depth -= 1
        self._in_raw_text = False

    def data(self, text: str) -> None:
        self._pieces.append(text if self._in_raw_text else escape(text))

    def close(self) -> bytes:
        return "".join(self._pieces).encode()

    def _close_deep_tag(self) -> None:
        if self._open_deep_tag:
            self._pieces.append(f"</{self._open_deep_tag}>")
            self._open_deep_tag = None
