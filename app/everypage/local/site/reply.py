"""What the site answers, good or bad."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from http.client import responses
from itertools import repeat

_ENDLESS_FILLER = b"<p>and so on</p>\n" * 64


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: bytes | str = b""
    # Text is sent as UTF-8, bytes as they are. A list repeats the header; None leaves it out.
    headers: Mapping[str, str | bytes | Sequence[str] | None] = field(default_factory=dict)
    delay: float = 0  # seconds before the first byte
    etag: str | None = None  # sent as given; a matching If-None-Match gets a 304
    cut_at: int | None = None  # declare the whole body, send this many bytes of it, hang up
    drip_headers: float = 0  # seconds between the bytes of the headers
    drip_body: float = 0  # seconds between the bytes of the body, or an endless one's pieces
    endless: bool = False  # repeat the body, with no length, until the client leaves
    reset: bool = False  # end with a TCP reset: at once, or after `cut_at` or `raw`
    raw: bytes | None = None  # send exactly this and hang up
    close: bool = False  # hang up afterwards, without having announced it

    @classmethod
    def redirect(cls, location: str | bytes, status: int = 302) -> "Reply":
        return cls(status, headers={"Location": location})

    @property
    def ends_connection(self) -> bool:
        return self.close or self.reset or self.raw is not None or self.cut_at is not None

    def writes(self) -> Iterator[tuple[float, bytes]]:
        """Each piece to write, with the seconds to wait before it."""
        if self.raw is not None:
            yield 0, self.raw
            return
        if self.reset and self.cut_at is None:
            return
        whole = _as_bytes(self.body)
        head, body = self._head(len(whole)), whole[: self.cut_at]
        if not (self.drip_headers or self.drip_body or self.endless):
            yield 0, head + body
            return
        yield from _dripped(head, self.drip_headers)
        if self.endless:
            yield from repeat((self.drip_body, body or _ENDLESS_FILLER))
        yield from _dripped(body, self.drip_body)

    def _head(self, length: int) -> bytes:
        defaults = {
            "Content-Type": "text/html; charset=utf-8",
            "Content-Length": None if self.endless or self.status == 304 else str(length),
            "ETag": self.etag,
        }
        given = {name.lower() for name in self.headers}
        kept = {name: value for name, value in defaults.items() if name.lower() not in given}
        lines = [f"HTTP/1.1 {self.status} {responses.get(self.status, 'Unknown')}".encode()]
        for name, value in {**kept, **self.headers}.items():
            values = [value] if isinstance(value, str | bytes) else value or []
            lines += [name.encode() + b": " + _as_bytes(each) for each in values]
        return b"\r\n".join([*lines, b"", b""])


def html_page(title: str, links: Iterable[str] = (), html: str = "", head: str = "") -> str:
    """A page with these links. `html` and `head` are markup and go in as they are."""
    anchors = "".join(f'<a href="{escape(link)}">{escape(link)}</a>\n' for link in links)
    return (
        f"<!doctype html><html><head><title>{escape(title)}</title>{head}</head>\n"
        f"<body><h1>{escape(title)}</h1>\n{html}\n{anchors}</body></html>"
    )


def _as_bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value


def _dripped(data: bytes, pause_s: float) -> Iterator[tuple[float, bytes]]:
    if pause_s:
        yield from ((pause_s, bytes([byte])) for byte in data)
    elif data:
        yield 0, data
