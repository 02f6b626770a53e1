"""A pooled connection, and the route that says which requests may share it."""

import errno
import os
import select
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, NamedTuple, cast
from urllib.parse import urlsplit

from urllib3.connection import HTTPConnection

from everypage.fetch.guard import Address
from everypage.fetch.http.head import RawResponse
from everypage.fetch.http.tunnel import speaks_socks
from everypage.fetch.http.urllib3_compat import SSLTransport
from everypage.model.errors import BadInput
from everypage.model.proxy import Proxy, parse_proxy
from everypage.model.reason import Reason
from everypage.model.resources import PORTS, Shortage
from everypage.model.response import FetchError

_NO_LOCAL_ADDRESS = (errno.EADDRNOTAVAIL, errno.EADDRINUSE)
_READ_BUFFER_BYTES = 48 * 1024


class Route(NamedTuple):
    secure: bool
    host: str  # an IPv6 address has no brackets
    port: int
    proxy: Proxy | None
    ca_bundle: str | None  # a connection that one job's bundle vouched for is not another's

    @property
    def forwarded(self) -> bool:
        """The proxy reads the request and passes it on, with no tunnel."""
        return self.proxy is not None and not speaks_socks(self.proxy) and not self.secure


@lru_cache(maxsize=4096)
def route_to(origin: str, proxy: str | None, ca_bundle: str | None) -> Route:
    try:
        parts = urlsplit(origin)
        secure = parts.scheme == "https"
        port = (443 if secure else 80) if parts.port is None else parts.port
    except ValueError:
        raise FetchError(Reason.DNS, "the host name is malformed") from None
    try:
        via = parse_proxy(proxy) if proxy else None
    except BadInput as error:
        raise FetchError(Reason.PROXY, str(error)) from None
    if not parts.hostname:
        raise FetchError(Reason.DNS, "the URL has no host name")
    return Route(secure, parts.hostname, port, via, ca_bundle)


class Connection(HTTPConnection):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.vetted: tuple[Address, ...] = ()  # where it leads, as far as we know
        self._wire: socket.socket | None = None
        # Without it a shutdown could land on a descriptor that was closed and given out again.
        self._wire_lock = threading.Lock()

    @property
    def is_connected(self) -> bool:
        return self.sock is not None  # `is_stale` asks the kernel, outside the pools' lock

    def is_stale(self) -> bool:
        """The server closed it while it was idle, or sent what nobody asked for."""
        return self._poll(select.POLLIN, 0)

    def open(self, address: Address, port: int, waits: Iterator[float]) -> None:
        sock = socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6)
        self.sock = self._wire = sock
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setblocking(False)
        code = sock.connect_ex((str(address), port))
        if code in _NO_LOCAL_ADDRESS and _has_route(sock.family, address, port):
            raise Shortage(PORTS)
        if code not in (0, errno.EINPROGRESS):
            raise OSError(code, os.strerror(code))
        while not self._poll(select.POLLOUT, next(waits)):
            pass
        if code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))
        sock.setblocking(True)

    def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        assert isinstance(self.sock, socket.socket)
        name = host.rstrip(".")
        if isinstance(self.sock, ssl.SSLSocket):  # inside the TLS of an https:// proxy
            self.sock = cast(socket.socket, SSLTransport(self.sock, context, name))
            return
        with self._wire_lock:
            self.sock = self._wire = secured = context.wrap_socket(
                self.sock, server_hostname=name, do_handshake_on_connect=False
            )
        secured.do_handshake()

    def write(self, message: bytes) -> None:
        """Straight to the socket: http.client would connect by itself, past the guard."""
        assert self.sock is not None
        self.sock.sendall(message)

    def makefile(self, mode: Literal["rb"]) -> object:
        """For a response, which takes us for its socket. Most pages then come in one read."""
        return cast(socket.socket, self.sock).makefile(mode, _READ_BUFFER_BYTES)

    def read_head(self, method: str) -> RawResponse:
        response = RawResponse(cast(socket.socket, self), method=method)
        try:
            response.begin()
        except BaseException:
            response.close()
            raise
        return response

    def interrupt(self) -> None:
        """From any thread: ends a blocked read or write, which `close` would not."""
        with self._wire_lock, suppress(OSError):
            if self._wire is not None:
                socket.socket.shutdown(self._wire, socket.SHUT_RDWR)  # beneath TLS

    def close(self) -> None:
        with self._wire_lock:
            self._wire = None
        with suppress(OSError):
            super().close()

    def _poll(self, event: int, wait_s: float) -> bool:
        assert self._wire is not None
        poller = select.poll()
        poller.register(self._wire, event)
        return bool(poller.poll(wait_s * 1000))


def _has_route(family: int, address: Address, port: int) -> bool:
    """Tells a lack of ports from a lack of IPv6, which has the same code. It sends nothing."""
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        return probe.connect_ex((str(address), port)) == 0
