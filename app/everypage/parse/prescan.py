"""The HTML standard's search of a page's first bytes for `<meta charset>`.

w3lib tokenises instead, and so differs from the standard on a `meta` inside a script, a tag cut
short by the end of the file, or `http-equiv` with stray spaces.
"""

import re

from w3lib.encoding import resolve_encoding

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
