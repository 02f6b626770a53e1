"""The links of a page, as canonical URLs. A malformed link is noted, and costs only itself."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote

from lxml.html import HtmlElement

from everypage.model.url import BadUrl, canonical, origin_of, quoted

# A path with nothing to escape or drop, after an origin, a slash or some steps up: most links of
# most sites. The URL parser is slow for them, as each call into it lets another thread in.
_PLAIN = re.compile(
    r"(https?://[^/\\?#\s]++/|/|(?:\.\.?/)*+)((?:[\w~-][\w.~-]*+/?+)*+)(?:#.*)?", re.ASCII
)
_ABSOLUTE = re.compile(r"https?://[^/\\]")
_STARTS_WITH_NAME = re.compile(r"[\w.~-]++(?:[/?#]|\Z)", re.ASCII)
_STARTS_AT_ROOT = re.compile(r"/[\w~-]", re.ASCII)
_MAX_CACHED_CHARS = 400
_ANY_ORIGIN = "http://site"
_OTHER_SCHEME = re.compile(r"[\0- ]*+(?!https?:)[a-z][a-z0-9+.\-]*+:", re.IGNORECASE)
_REFRESH = re.compile(r"\s*+[\d.]++(?=[\s;,])\s*+[;,]?\s*+(?:url\s*=\s*)?(.+)", re.I | re.DOTALL)


class LinkResolver:
    """Resolves the references of one document, whose base is a canonical URL."""

    def __init__(self, base_url: str, drop_params: tuple[str, ...], encoding: str = "utf-8"):
        self._base_url = base_url
        self._origin = origin_of(base_url)
        self._folder = base_url.partition("?")[0].rpartition("/")[0] + "/"
        self._drop_params = drop_params
        self._query_encoding = None if encoding.startswith("utf") else encoding
        self._folders: dict[str, str | None] = {}
        self.malformed: list[str] = []

    def all(self, references: Iterable[str]) -> list[str]:
        """The valid links, each once, in order."""
        links: dict[str, None] = {}
        origin, path_of = self._origin, _paths_from_root(self._drop_params)
        for reference in references:
            if len(reference) <= _MAX_CACHED_CHARS and (path := path_of(reference)):
                links[origin + path] = None
            elif link := self.one(reference):
                links[link] = None
            elif not _OTHER_SCHEME.match(reference):  # `mailto:` is sound, but no page
                self.reject(reference)
        return list(links)

    def reject(self, reference: str) -> None:
        """Note a malformed link as one line of text that has no password and is no valid URL."""
        self.malformed.append(quoted(reference))

    def one(self, reference: str) -> str | None:
        if plain := _PLAIN.fullmatch(reference):
            start, path = plain.groups()
            if start == "/":
                return f"{self._origin}/{path}"
            if start or path:
                folder = self._folder_at(start) if start else self._folder
                return folder and folder + path
        if self._query_encoding and not reference.isascii():
            reference = _encode_query(reference, self._query_encoding)
        return self._resolve(reference, self._shortest_base(reference))

    def _folder_at(self, start: str) -> str | None:
        if start not in self._folders:
            self._folders[start] = self._resolve(start, self._folder if start[0] == "." else None)
        return self._folders[start]

    def _resolve(self, reference: str, base: str | None) -> str | None:
        cacheable = len(reference) + len(base or "") <= _MAX_CACHED_CHARS
        return (_cached_link if cacheable else _link)(reference, base, self._drop_params)

    def _shortest_base(self, reference: str) -> str | None:
        """As much of the base as the result depends on, so that pages share cache entries."""
        if _ABSOLUTE.match(reference):
            return None
        if _STARTS_AT_ROOT.match(reference):
            return self._origin
        return self._folder if _STARTS_WITH_NAME.match(reference) else self._base_url


def base_url_of(tree: HtmlElement, url: str) -> str:
    """The first `<base href>` if it gives a web URL, else the page's own."""
    for base in tree.iter("base"):
        if (href := base.get("href")) is not None:
            try:
                return canonical(href, url, ())
            except BadUrl:
                break
    return url


def references_in(tree: HtmlElement) -> Iterator[str]:
    for element in tree.iter("a", "area", "frame", "iframe", "meta"):
        tag = element.tag
        if tag == "a" or tag == "area":
            reference = element.get("href")
        elif tag != "meta":
            reference = element.get("src") or None
        elif element.get("http-equiv", "").strip().lower() == "refresh":
            reference = refresh_target(element.get("content", ""))
        else:
            continue
        if reference is not None:
            yield reference


def refresh_target(content: str) -> str | None:
    """The reference in a refresh instruction such as `5; url='next.html'`."""
    found = _REFRESH.match(content)
    if not found:
        return None
    target = found[1]
    return target[1:].partition(target[0])[0] if target[0] in "'\"" else target


def canonical_reference(tree: HtmlElement) -> str | None:
    for link in tree.iter("link"):
        if "canonical" in link.get("rel", "").lower().split() and link.get("href"):
            return link.get("href")
    return None


@lru_cache(maxsize=8)
def _paths_from_root(drop_params: tuple[str, ...]) -> Callable[[str], str | None]:
    """For a reference that starts at the root: what follows the origin, on any page of any site."""

    @lru_cache(maxsize=8192)
    def path_of(reference: str) -> str | None:
        if not (_STARTS_AT_ROOT.match(reference) and reference.isascii()):
            return None
        if plain := _PLAIN.fullmatch(reference):
            return f"/{plain[2]}"
        link = _link(reference, _ANY_ORIGIN, drop_params)
        return link and link.removeprefix(_ANY_ORIGIN)

    return path_of


def _link(reference: str, base: str | None, drop_params: tuple[str, ...]) -> str | None:
    try:
        return canonical(reference, base, drop_params)
    except BadUrl:
        return None


_cached_link = lru_cache(maxsize=8192)(_link)


def _encode_query(reference: str, encoding: str) -> str:
    """Browsers send a link's query, though not its path, in the encoding of the page."""

    def escaped(found: re.Match[str]) -> str:
        return quote(found[0], safe="", encoding=encoding, errors="xmlcharrefreplace")

    path, separator, query = reference.partition("?")
    return path + separator + re.sub(r"[^\x00-\x7f]+", escaped, query)
