"""A small proxy that speaks HTTP, CONNECT and SOCKS5 on one port, and misbehaves when told.

It only ever connects to loopback. Any name that is not an address leads to 127.0.0.1.
"""

import selectors
import socket
import threading
import time
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import quote, urlsplit

# good; 407 (or a refused SOCKS password); 502 (or SOCKS "host unreachable"); dead_tunnel
# (agrees, then hangs up); hang_up (at once); silent (never answers).
MODES = ("good", "407", "502", "dead_tunnel", "hang_up", "silent")


@dataclass(frozen=True)
class Relayed:
    method: str  # GET, CONNECT or SOCKS
    target: str  # a URL for GET, else host:port
    mode: str
    at: float


class ProxyServer:
    """Set `mode` or `delay` at any time. A change of mode also ends the open connections.

    `requests` has a line for each plain HTTP request and for each tunnel. After `stop`,
    connections are refused, until `start`.
    """

    def __init__(self, scheme="http", mode="good", auth=None, delay=0.0, tls=None):
        self.scheme, self.auth, self.delay, self.port = scheme, auth, delay, 0
        self.requests = []
        self._tls = tls
        self._open = set()
        self._acceptor = None
        self.mode = mode
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def mode(self):
        return self._mode

    @mode.setter
    def mode(self, mode):
        assert mode in MODES
        self._mode = mode
        self._hang_up()

    @property
    def url(self):
        login = ":".join(quote(part, safe="") for part in self.auth) + "@" if self.auth else ""
        return f"{self.scheme}://{login}127.0.0.1:{self.port}"

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port), backlog=512)
        self.port = listener.getsockname()[1]
        self._stopping = False
        self._acceptor = threading.Thread(target=self._accept, args=(listener,), daemon=True)
        self._acceptor.start()

    def stop(self):
        if self._acceptor:
            self._stopping = True
            with suppress(OSError):  # wakes the acceptor, unless a client just did
                socket.create_connection(("127.0.0.1", self.port)).close()
            self._acceptor.join()
            self._acceptor = None
            self._hang_up()

    def _hang_up(self):
        for sock in self._open.copy():
            _shut(sock)

    def _accept(self, listener):
        with listener:
            while (sock := listener.accept()[0]) and not self._stopping:
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._serve, args=(sock,), daemon=True).start()
            sock.close()

    def _serve(self, sock):
        with suppress(OSError, ValueError):
            if self._tls:
                sock = self._tls.wrap_socket(sock, server_side=True)
            self._open.add(sock)
            with sock.makefile("rb") as stream:
                speak = self._socks if self.scheme.startswith("socks") else self._http
                while speak(sock, stream):
                    pass
        self._open.discard(sock)
        sock.close()

    def _admit(self, method, target, stream):
        mode = self.mode
        self.requests.append(Relayed(method, target, mode, time.monotonic()))
        time.sleep(self.delay)
        if mode == "silent":
            stream.read()
        if mode in ("silent", "hang_up"):
            raise ConnectionAbortedError
        return mode

    def _http(self, sock, stream):
        first, *headers = _read_head(stream)
        method, target, _ = first.decode().split(" ")
        mode = self._admit(method, target, stream)
        login = b"Proxy-Authorization: Basic " + b64encode(":".join(self.auth or ()).encode())
        if mode == "407" or (self.auth and login not in headers):
            return _answer(sock, 407)
        if mode == "dead_tunnel":
            return method == "CONNECT" and _answer(sock, 200)
        parts = urlsplit(f"//{target}" if method == "CONNECT" else target)
        if mode == "502" or not (upstream := _reach(parts.hostname, parts.port or 80)):
            return _answer(sock, 502)
        with upstream:
            if method == "CONNECT":
                _answer(sock, 200)
                return _relay(sock, upstream)
            kept = [line for line in headers if not line.lower().startswith(b"proxy-")]
            request = f"GET /{target.split('/', 3)[3]} HTTP/1.1".encode()
            upstream.sendall(b"\r\n".join([request, *kept, b"Connection: close", b"", b""]))
            with upstream.makefile("rb") as answer:
                head = [*_read_head(answer), b"Connection: close", b"", b""]
                sock.sendall(b"\r\n".join(head))
                while data := answer.read1():
                    sock.sendall(data)
        return False

    def _socks(self, sock, stream):
        _, count = stream.read(2)
        offered = stream.read(count)
        if self.auth or self.mode == "407":
            sock.sendall(b"\x05\x02" if 2 in offered else b"\x05\xff")
            accepted = 2 in offered and _read_login(stream) == self.auth and self.mode != "407"
            if not accepted:
                self.requests.append(Relayed("SOCKS", "", "407", time.monotonic()))
                return sock.sendall(b"\x01\x01")
            sock.sendall(b"\x01\x00")
        else:
            sock.sendall(b"\x05\x00")
        *_, kind = stream.read(4)
        size = {1: 4, 4: 16}.get(kind)
        host = str(ip_address(stream.read(size))) if size else _read_counted(stream)
        port = int.from_bytes(stream.read(2))
        mode = self._admit("SOCKS", f"{host}:{port}", stream)
        upstream = _reach(host, port) if mode == "good" else None
        code = 0 if upstream or mode == "dead_tunnel" else 4
        sock.sendall(bytes([5, code, 0, 1]) + bytes(6))
        if upstream:
            with upstream:
                _relay(sock, upstream)
        return False


def _read_head(stream):
    lines = []
    while line := stream.readline().rstrip():
        lines.append(line)
    if not lines:
        raise ConnectionAbortedError
    return lines


def _read_login(stream):
    stream.read(1)
    return _read_counted(stream), _read_counted(stream)


def _read_counted(stream):
    (size,) = stream.read(1)
    return stream.read(size).decode()


def _answer(sock, status):
    sock.sendall(b"HTTP/1.1 %d Proxy\r\nContent-Length: 0\r\n\r\n" % status)


def _reach(host, port):
    try:
        address = ip_address(host)
    except ValueError:
        address = ip_address("127.0.0.1")
    if address.is_loopback:
        with suppress(OSError):
            upstream = socket.create_connection((str(address), port))
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return upstream
    return None


def _relay(client, upstream):
    """One thread for both directions, since a TLS socket cannot be shared."""
    with selectors.PollSelector() as selector:
        selector.register(client, selectors.EVENT_READ, upstream)
        selector.register(upstream, selectors.EVENT_READ, client)
        while True:
            for key, _ in selector.select():
                if not (data := key.fileobj.recv(65536)):
                    return
                key.data.sendall(data)


def _shut(sock):
    with suppress(OSError):
        socket.socket.shutdown(sock, socket.SHUT_RDWR)
