"""One response, read: what it is, its title, its links and what it asks of crawlers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from lxml.html import HtmlElement

from everypage.model.job import Job
from everypage.model.reason import Reason
from everypage.model.response import UnreadableBody
from everypage.parse.directives import robots_directives
from everypage.parse.links import (
    LinkResolver,
    base_url_of,
    canonical_reference,
    references_in,
    refresh_target,
)
from everypage.parse.related import related_in_header, related_in_tree
from everypage.parse.scan import Outline, scan
from everypage.parse.sitemaps import read_sitemap
from everypage.parse.sniff import sniff
from everypage.parse.text import HIDDEN_TAGS, as_utf8, decode, encoding_of, title_of, visible_text
from everypage.parse.tree import parse_html

__all__ = ["Document", "Kind", "UnreadableBody", "read_document"]

Kind = Literal["html", "json", "sitemap", "sitemap_index", "text", "other"]

_MAX_RESOLVED_BYTES = 128 * 2**20
_MAX_SHELL_LINKS = 3
_MAX_SHELL_TEXT_CHARS = 100


@dataclass
class Document:
    kind: Kind
    base_url: str
    title: str | None = None
    links: list[str] = field(default_factory=list)  # listed even under `nofollow`
    malformed: list[str] = field(default_factory=list)  # links that are no URL, quoted
    references: list[str] = field(default_factory=list, repr=False)  # an HTML page's, as written
    resolver: LinkResolver | None = field(default=None, repr=False)
    nofollow: bool = False
    noindex: bool = False
    canonical: str | None = None
    needs_javascript: bool = False
    body: bytes = field(default=b"", repr=False)
    content_type: str = ""
    read_again: bool = False  # reading it failed for a cause that may pass
    encoding: str = "utf-8"  # of an HTML page

    @cached_property
    def tree(self) -> HtmlElement | None:
        return parse_html(as_utf8(self.body, self.encoding)) if self.kind == "html" else None

    @cached_property
    def text(self) -> str:
        """The decoded source."""
        return decode(self.body, encoding_of(self.base_url, self.body, self.content_type))

    def visible_text(self) -> str:
        """What a reader sees, with single spaces. Sitemaps and binary files show nothing."""
        if self.tree is not None:
            return visible_text(self.tree)
        return " ".join(self.text.split()) if self.kind in ("text", "json") else ""


def read_document(
    url: str,
    body: bytes,
    headers: Mapping[str, str],
    job: Job,
    *,
    sitemap: bool,
    needs_tree: bool = True,
) -> Document:
    """Read the body of the canonical `url`. Header names are in lower case.

    With `sitemap`, the body may be a sitemap or a feed; `UnreadableBody` is raised if it is one
    that is cut, corrupt or too large. `needs_tree` changes only the cost: without it, the tree is
    built if it is asked for.
    """
    content_type = headers.get("content-type", "")
    if sitemap and (listed := read_sitemap(url, body, content_type, job)):
        kind: Kind = "sitemap_index" if listed.is_index else "sitemap"
        document = Document(kind, url, body=body, content_type=content_type)
        document.links, document.malformed = listed.links, listed.malformed
        return document
    document = Document(sniff(url, body, content_type), url, body=body, content_type=content_type)
    head = _read_html(document, url, headers, job, needs_tree) if document.kind == "html" else None
    _add_related(document, head, url, headers, job)
    directives = robots_directives(headers.get("x-robots-tag", ""), head, job.user_agent)
    document.nofollow = "nofollow" in directives
    document.noindex = "noindex" in directives
    return document


def _read_html(
    document: Document, url: str, headers: Mapping[str, str], job: Job, needs_tree: bool
) -> HtmlElement | None:
    """Returns a tree with the page's `meta` and `link` elements, if any of them matters."""
    body = document.body
    document.encoding = encoding = encoding_of(url, body, document.content_type)
    outline = None
    if not needs_tree:  # a scan replaces invalid bytes itself, so UTF-8 need not be checked first
        outline = scan(body if encoding == "utf-8" else as_utf8(body, encoding), job.user_agent)
    if outline is None:
        document.tree = tree = parse_html(as_utf8(body, encoding))
        outline = Outline(list(references_in(tree)), title_of(tree), tree)
    references, document.title, head = outline
    document.base_url = url if head is None else base_url_of(head, url)
    document.resolver = resolver = LinkResolver(document.base_url, job.drop_params, encoding)
    document.references = references
    if refresh := refresh_target(headers.get("refresh", "")):
        references.insert(0, refresh)
    if len(document.base_url) * len(references) > _MAX_RESOLVED_BYTES:
        raise UnreadableBody(Reason.TOO_LARGE, "its links, each with its base URL, exceed 128 MiB")
    document.links, document.malformed = resolver.all(references), resolver.malformed
    if head is not None and (reference := canonical_reference(head)):
        document.canonical = resolver.one(reference)
    if len(document.links) <= _MAX_SHELL_LINKS and document.tree is not None:
        document.needs_javascript = _is_shell(document.tree)
    return head


def _add_related(
    document: Document, head: HtmlElement | None, url: str, headers: Mapping[str, str], job: Job
) -> None:
    """The next and previous page, and translations."""
    found: list[str] = []
    if "link" in headers:  # a page's <base> does not apply to it
        references = (link.reference for link in related_in_header(headers) if link.is_page)
        found += LinkResolver(url, job.drop_params).all(references)
    if head is not None and document.resolver:
        links = related_in_tree(head, "link")
        found += document.resolver.all(link.reference for link in links if link.is_page)
    if found:
        document.links = list(dict.fromkeys(document.links + found))


def _is_shell(tree: HtmlElement) -> bool:
    """Whether the page has scripts and, apart from a `noscript` notice, no links and no text."""
    if all("json" in script.get("type", "") for script in tree.iter("script")):
        return False
    for link in tree.iter("a"):
        leads_away = not link.get("href", "#").startswith(("#", "javascript:"))
        if leads_away and next(link.iterancestors("noscript"), None) is None:
            return False
    return len(visible_text(tree, HIDDEN_TAGS | {"noscript"})) < _MAX_SHELL_TEXT_CHARS
