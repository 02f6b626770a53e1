"""Bytes to text, and a page's tree to the text that a reader sees.

w3lib tokenises instead, and so differs from the standard on a `meta` inside a script, a tag cut
short by the end of the file, or `http-equiv` with stray spaces.
"""

import re
from codecs import BOM_UTF8
from functools import cache

from lxml import etree
from lxml.html import HtmlElement
from w3lib.encoding import (
    html_body_declared_encoding,
    html_encoding,
    http_content_type_encoding,
    read_bom,
    resolve_encoding,
    to_unicode,
)

_MAX_TITLE_CHARS = 1000

# `noscript` is not here: we run no scripts, so its content is what we are shown.
HIDDEN_TAGS = frozenset({"script", "style", "template", "title", "iframe", "noframes", "noembed"})
INLINE_TAGS = frozenset(
    {"a", "abbr", "b", "bdi", "big", "cite", "code", "del", "em", "font", "i", "ins", "kbd"}
    | {"mark", "q", "s", "small", "span", "strong", "sub", "sup", "time", "tt", "u", "var", "wbr"}
)
# Controls, and the overrides that reorder whatever is printed after them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff\ufffe\uffff]")

_PRESCAN_BYTES = 1024
_LONGEST_TAG_BYTES = 64 * 1024

_ATTRIBUTE = rb"""([^\s/>][^\s/>=]*+)(?:\s*+=\s*+("[^"]*+"?|'[^']*+'?|[^\s>]*+))?"""
_TOKEN = re.compile(
    rb"<!(?=--).*?(?:-->|\Z)"
    rb"|<(?:(?P<meta>meta)(?=[\s/])|/?[a-z][^\s>]*+)(?P<attributes>(?:[\s/]|%b)*+)(?P<end>>?)"
    rb"|<[!/?][^>]*+" % re.sub(rb"\((?!\?)", b"(?:", _ATTRIBUTE),
    re.IGNORECASE | re.DOTALL,
)
_CONTENT_CHARSET = re.compile(rb"""charset\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s;"'][^\s;]*))""")
# A page in which this can be read is not in UTF-16, whatever it says.
_MEANT = {"utf-16-le": "utf-8", "utf-16-be": "utf-8", "x-user-defined": "cp1252"}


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
            return clean_title(title.text or "")
    return None


def clean_title(text: str) -> str | None:
    words = text.split(maxsplit=_MAX_TITLE_CHARS)[:_MAX_TITLE_CHARS]
    return _UNPRINTABLE.sub("", " ".join(words))[:_MAX_TITLE_CHARS].strip() or None


def visible_text(tree: HtmlElement, hidden: frozenset[str] = HIDDEN_TAGS) -> str:
    """The text outside scripts and styles, with single spaces between words and blocks."""
    return " ".join(str(_text_transform(hidden)(tree)).split())


@cache
def _text_transform(hidden: frozenset[str]) -> etree.XSLT:
    """Walks the tree in C, in a fifth of the time."""
    space, children = "<x:text> </x:text>", "<x:apply-templates/>"
    sheet = f"""
        <x:stylesheet version="1.0" xmlns:x="http://www.w3.org/1999/XSL/Transform">
          <x:output method="text" encoding="utf-8"/>
          <x:template match="*">{space}{children}{space}</x:template>
          <x:template match="{"|".join(INLINE_TAGS - hidden)}">{children}</x:template>
          <x:template match="{"|".join(hidden)}">{space}</x:template>
        </x:stylesheet>"""
    return etree.XSLT(etree.XML(sheet))


def prescan(body: bytes) -> tuple[str | None, int]:
    """The codec that the first 1,024 bytes declare, and the offset of the first tag not read."""
    for token in _TOKEN.finditer(body, 0, _LONGEST_TAG_BYTES):
        if token.start() >= _PRESCAN_BYTES:
            return None, token.start()
        if token["meta"] and token["end"] and (codec := _declared(token["attributes"].lower())):
            return codec, token.end()
    return None, _LONGEST_TAG_BYTES


def _declared(attribute_text: bytes) -> str | None:
    attributes: dict[bytes, bytes] = {}
    for name, value in re.findall(_ATTRIBUTE, attribute_text):
        attributes.setdefault(name, value[1:-1] if value[:1] in (b'"', b"'") else value)
    label = attributes.get(b"charset")
    if label is None and attributes.get(b"http-equiv") == b"content-type":
        found = _CONTENT_CHARSET.search(attributes.get(b"content", b""))
        label = b"".join(found.groups(b"")) if found else None
    name = re.fullmatch(rb"\s*([\w.:-]+)\s*", label or b"")
    codec = resolve_encoding(name[1].decode()) if name else None
    return _MEANT.get(codec, codec) if codec else None
