"""Under --check-links, adds a page's links, images, scripts and styles to its result."""

from collections.abc import Iterator

from lxml.html import HtmlElement

from everypage.extract.element import image_reference
from everypage.links.anchors import PAGE_KIND, Anchor, pack_anchors
from everypage.model.response import Response
from everypage.model.values import safe_text
from everypage.parse.document import Document, read_document
from everypage.politeness.retry import Failure
from everypage.worker.parse_response import Parsed
from everypage.worker.steps import FetchStep, Parse

_MAX_TEXT_CHARS = 300
_MAX_ANCHORS = 100_000
_RESOURCE_BY_REL = {"stylesheet": "style", "icon": "image", "modulepreload": "script"}
_RESOURCE_BY_REL |= {"apple-touch-icon": "image"}
_RESOURCE_BY_TAG = {"img": "image", "script": "script"}
_RESOURCE_BY_TAG |= dict.fromkeys(("source", "video", "audio", "track", "embed"), "media")


class AnchorStep(FetchStep):
    def parse_body(self, response: Response, parse: Parse) -> Parsed | Failure:
        parsed = parse(response)
        if isinstance(parsed, Parsed) and parsed.result.content_hash:
            url, job = self.ctx.request.url, self.ctx.job
            document = read_document(url, response.body, response.headers, job, sitemap=False)
            parsed.result.anchors = pack_anchors(anchors_in(document))
        return parsed


def anchors_in(document: Document) -> list[Anchor]:
    """One for each URL: the first that has a text, and a link before a resource."""
    if document.tree is None or document.resolver is None:
        return []
    found: dict[str, Anchor] = {}
    for element in document.tree.iter("a", "area", "link", *_RESOURCE_BY_TAG):
        for kind, reference in _references(element):
            if len(found) < _MAX_ANCHORS and (url := document.resolver.one(reference)):
                anchor = Anchor(url, kind, _text_of(element), _short(element.get("rel", "")))
                found[url] = max(found.get(url, anchor), anchor, key=_rank)
    return list(found.values())


def _references(element: HtmlElement) -> Iterator[tuple[str, str]]:
    href = element.get("href")
    if element.tag in ("a", "area"):
        if href is not None:
            yield PAGE_KIND, href
    elif element.tag == "link":
        for rel in element.get("rel", "").lower().split():
            if href and rel in _RESOURCE_BY_REL:
                yield _RESOURCE_BY_REL[rel], href
    else:
        lazy = image_reference(element) if element.tag == "img" else None
        for source in filter(None, (element.get("src", "").strip(), lazy)):
            yield _RESOURCE_BY_TAG[str(element.tag)], source
        for image in filter(None, (element.get("poster"), *_candidates(element.get("srcset", "")))):
            yield "image", image


def _candidates(srcset: str) -> Iterator[str]:
    """The URLs of `a.png 1x, b.png 2x`. A URL may hold commas, so spaces part them first."""
    rest = srcset
    while words := rest.lstrip(", \t\r\n").split(maxsplit=1):
        url, rest = words[0], "".join(words[1:])
        if not url.endswith(","):
            rest = rest.partition(",")[2]
        yield url.rstrip(",")


def _text_of(element: HtmlElement) -> str | None:
    """A link that is only a picture is named by the picture's `alt`."""
    text = _short(element.text_content()) if element.tag == "a" else None
    return text or _short(" ".join(each.get("alt", "") for each in element.iter("img", "area")))


def _short(text: str) -> str | None:
    return safe_text(" ".join(text.split())[:_MAX_TEXT_CHARS]) or None


def _rank(anchor: Anchor) -> tuple[bool, bool]:
    return anchor.kind == PAGE_KIND, bool(anchor.text)
