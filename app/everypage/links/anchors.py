"""What a page says about one of its links or resources, and how that travels to the writer."""

import msgspec

from everypage.model.compression import compress, decompress

PAGE_KIND = "link"  # the other kinds are resources, which a crawl never follows


class Anchor(msgspec.Struct, frozen=True, array_like=True):
    url: str  # canonical
    kind: str
    text: str | None = None
    rel: str | None = None


def pack_anchors(anchors: list[Anchor]) -> bytes:
    return compress(msgspec.msgpack.encode(anchors)) if anchors else b""


def unpack_anchors(packed: bytes) -> list[Anchor]:
    return msgspec.msgpack.decode(decompress(packed), type=list[Anchor]) if packed else []
