"""One page as selectors see it: its tree, its JSON and its JSON-LD."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from lxml import etree

from everypage.model.url import BadUrl, canonical
from everypage.parse.document import Document
from everypage.parse.extract.values import Unreadable, read_json

_JSON_LD = etree.XPath("//script[contains(translate(@type, 'LDJSON', 'ldjson'), 'ld+json')]")
# Old templates wrap a script's text in a comment or in CDATA.
_WRAPPER = re.compile(
    r"\A(?://|/\*)? ?(?:<!--|<!\[CDATA\[)(?: ?\*/)?|(?://|/\*)? ?(?:-->|]]>)(?: ?\*/)?\Z"
)
_BREAKS = frozenset(
    """address article aside blockquote br dd div dl dt figcaption figure footer h1 h2 h3 h4 h5 h6
    header hr li main nav ol option p pre section table td th title tr ul""".split()  # noqa: SIM905
)


class Source:
    def __init__(self, url: str, document: Document) -> None:
        self.url = url
        self.base_url: str = document.base_url or url
        self.tree: Any = document.tree
        self.text: str = document.text or ""
        self.is_html: bool = document.kind == "html"
        self.is_json: bool = document.kind == "json"

    @cached_property
    def json(self) -> Any:
        return read_json(self.text)

    @cached_property
    def json_ld(self) -> tuple[list[dict[str, Any]], Unreadable | None]:
        """Every typed object, outermost first, and the error of a block that could not be read."""
        values, error = [], None
        for script in _JSON_LD(self.tree):
            try:
                values.append(read_json(_WRAPPER.sub("", (script.text or "").strip())))
            except Unreadable as unreadable:
                error = unreadable
        objects = []
        for value in values:  # grows as it is walked, so depth needs no recursion
            if isinstance(value, list):
                values.extend(value)
            elif isinstance(value, dict):
                values.extend(value.values())
                if "@type" in value:
                    objects.append(value)
        return objects, error

    def link(self, reference: str, drop_params: tuple[str, ...]) -> str:
        """The canonical URL that the crawl would fetch."""
        try:
            return canonical(reference, self.base_url, drop_params)
        except BadUrl as error:
            raise Unreadable(f"not a URL to follow: {error}") from None


def visible_text(element: Any) -> str:
    """An element's text as a reader sees it, on one line."""
    return " ".join("".join(_text_pieces(element)).split())


def _text_pieces(root: Any) -> Iterator[str]:
    if not isinstance(root.tag, str):  # a comment, selected by XPath
        yield root.text or ""
        return
    walk = etree.iterwalk(root, events=("start", "end", "comment", "pi"))
    for event, element in walk:
        if element.tag in _BREAKS:
            yield " "
        if event != "start":
            if element is not root:
                yield element.tail or ""
        elif element is not root and element.tag in ("script", "style", "template"):
            walk.skip_subtree()
        else:
            yield element.text or ""
