"""A response's status line and headers, read as a browser reads them.

The standard library's reader takes cut headers for whole ones, takes `103 Early Hints` for the
answer, loses every header after a malformed one and refuses more than 100. Only that part is
replaced here; it still reads the body's framing.

Every use of http.client's private parts is here. tests/fetch/test_private_parts.py fails on a
Python in which one has moved.
"""

import re
from http.client import HTTPException, HTTPResponse

MAX_HEAD_BYTES = 256 * 1024

_STATUS_LINE = re.compile(rb"HTTP/(\d(?:\.\d)?) +([1-9]\d\d)(?:\s|$)")
_LENGTH = re.compile(r"[0-9]{1,18}")
# Joining repeats of these would spoil them, so the first counts.
_SINGLE = frozenset({"location", "retry-after", "date", "etag", "last-modified"})
_COMPRESSED = frozenset({"gzip", "x-gzip", "deflate", "compress", "br", "zstd"})
_BLANK_LINES = (b"\r\n", b"\n")
_TO_SPACES = bytes.maketrans(b"\r\0", b"  ")


class BadHead(HTTPException):
    pass


class NoAnswer(ConnectionError):
    """The connection ended before the first byte of a response."""


class RawResponse(HTTPResponse):
    """Header values are Latin-1, so that cookies and validators go back byte for byte."""

    fields: dict[str, str]
    set_cookies: list[str]
    keeps_connection: bool
    _method: str

    def begin(self) -> None:
        try:
            if not self.fp.peek(1):
                raise NoAnswer("closed with no answer")
        except OSError as error:
            raise NoAnswer(error.strerror or str(error)) from None
        self._room_bytes = MAX_HEAD_BYTES
        self.status = 100
        while self.status < 200:
            version = self._read_status_line()
            self._read_fields()
        self._choose_framing(version)

    def _line(self) -> bytes:
        line = self.fp.readline(self._room_bytes)
        self._room_bytes -= len(line)
        if not line.endswith(b"\n"):
            raise BadHead(
                "the headers were cut short"
                if self._room_bytes
                else f"the headers exceed {MAX_HEAD_BYTES} bytes"
            )
        return line

    def _read_status_line(self) -> bytes:
        while (line := self._line()) in _BLANK_LINES:
            pass
        if not (found := _STATUS_LINE.match(line)):
            raise BadHead("the answer is not HTTP")
        self.status = int(found[2])
        return found[1]

    def _read_fields(self) -> None:
        lines: list[bytes] = []
        while (line := self._line()) not in _BLANK_LINES:
            if line[0] in b" \t" and lines:
                lines[-1] += b" " + line.strip()
            else:
                lines.append(line.rstrip())
        self.fields, self.set_cookies = {}, []
        for text in b"\n".join(lines).translate(_TO_SPACES).decode("latin-1").split("\n"):
            name, colon, value = text.partition(":")
            if not colon:
                continue
            name, value = name.strip().lower(), value.strip(" \t")
            if name == "set-cookie":
                self.set_cookies.append(value)
            elif name in self.fields:
                self._add_repeat(name, value)
            else:
                self.fields[name] = value

    def _add_repeat(self, name: str, value: str) -> None:
        if name == "content-type":  # browsers take the last type
            self.fields[name] = value
        elif name not in _SINGLE:
            # Each X-Robots-Tag may address another crawler, so those keep their own lines.
            self.fields[name] += ("\n" if name == "x-robots-tag" else ", ") + value

    def _choose_framing(self, version: bytes) -> None:
        self.chunked, self.chunk_left, self.length = False, None, None
        codings = set(self.fields.get("transfer-encoding", "").lower().replace(",", " ").split())
        if self.status in (204, 304) or self._method == "HEAD":
            self.length = 0
        elif codings & _COMPRESSED:
            raise BadHead("the body has a compressed Transfer-Encoding, which was not asked for")
        elif "chunked" in codings:
            self.chunked = True
        elif _LENGTH.fullmatch(declared := self.fields.get("content-length", "")):
            self.length = int(declared)
        else:
            lengths = {int(n) for n in re.split(r"[, ]+", declared) if _LENGTH.fullmatch(n)}
            if len(lengths) > 1:
                raise BadHead("the Content-Length headers disagree")
            self.length = lengths.pop() if lengths else None
        connection = self.fields.get("connection", "").lower()
        stays_open = "keep-alive" in connection if version == b"1.0" else "close" not in connection
        self.keeps_connection = stays_open and (self.chunked or self.length is not None)
        self.will_close = False  # the client closes it, so the watchdog can reach it until then

    def _read_next_chunk_size(self) -> int:
        line = self.fp.readline(MAX_HEAD_BYTES)
        if not line.endswith(b"\n"):  # the leading zeros of a size would pass for the last chunk
            raise ValueError("cut chunk size")
        size = int(line.partition(b";")[0], 16)
        if size < 0:  # the standard library would read to the end of the stream, past any limit
            raise ValueError("negative chunk size")
        return size
