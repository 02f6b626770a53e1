"""The site's sockets. It speaks HTTP by hand, since it must be able to speak it wrongly."""

import selectors
import socket
import ssl
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader
from itertools import count

from everypage.local.site.reply import Reply
from everypage.local.site.visit import Visit

_STAMPS_ARRIVALS = sys.platform == "linux"
_SO_TIMESTAMP = 29  # Linux's number; the socket module does not name it
_TIMEVAL = struct.Struct("ll")
_MAX_LINE_BYTES = 2**17
_connection_numbers = count(1)


class Server:
    """Listens from construction until `stop`, with a thread for each connection."""

    def __init__(
        self, host: str, port: int, tls: ssl.SSLContext | None, answer: Callable[[Visit], Reply]
    ) -> None:
        self._tls = tls
        self._answer = answer
        self._open: set[socket.socket] = set()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, port), family=family, backlog=4096)
        self._listener.setblocking(False)
        if _STAMPS_ARRIVALS:  # accepted sockets inherit it
            with suppress(OSError):
                self._listener.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
        self.port: int = self._listener.getsockname()[1]
        self._stop_signal, self._stop_trigger = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept, name="site", daemon=True)
        self._acceptor.start()

    def stop(self) -> None:
        self._stop_trigger.close()
        self._acceptor.join()
        self.hang_up()

    def hang_up(self) -> None:
        for sock in self._open.copy():
            with suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def _accept(self) -> None:
        with self._listener, self._stop_signal, selectors.PollSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._stop_signal, selectors.EVENT_READ)
            while all(key.fileobj is self._listener for key, _ in selector.select()):
                with suppress(OSError):
                    self._welcome(self._listener.accept()[0])

    def _welcome(self, sock: socket.socket) -> None:
        sock.setblocking(True)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            sock = self._tls.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        self._open.add(sock)
        number = next(_connection_numbers)
        threading.Thread(target=self._serve, args=(sock, number), daemon=True).start()

    def _serve(self, sock: socket.socket, number: int) -> None:
        with suppress(OSError, ValueError), sock, sock.makefile("rb") as stream:
            if isinstance(sock, ssl.SSLSocket):
                sock.do_handshake()
            while visit := _read_request(sock, stream, number):
                reply = self._answer(visit)
                _write_reply(sock, visit, reply)
                if reply.ends_connection or visit.headers.get("connection") == "close":
                    break
        self._open.discard(sock)


def _read_request(sock: socket.socket, stream: BufferedReader, number: int) -> Visit | None:
    started = _await_arrival(sock)
    if not (line := stream.readline(_MAX_LINE_BYTES)):
        return None
    method, path, _ = line.decode("latin-1").split(" ")
    headers = {}
    while line := stream.readline(_MAX_LINE_BYTES).strip():
        name, _, value = line.decode("latin-1").partition(":")
        headers[name.lower()] = value.strip()
    body = stream.read(int(headers.get("content-length", 0)))
    return Visit(method, path, headers, started, number, body)


def _await_arrival(sock: socket.socket) -> float:
    """When the next request arrived, however late this thread gets to run."""
    # The base class's method looks beneath TLS.
    _, ancillary, _, _ = socket.socket.recvmsg(sock, 1, 64, socket.MSG_PEEK)
    for level, kind, data in ancillary:
        if (level, kind) == (socket.SOL_SOCKET, _SO_TIMESTAMP):
            seconds, microseconds = _TIMEVAL.unpack(data)
            return float(seconds + microseconds / 1e6 - _wall_clock_lead())
    return time.monotonic()


def _wall_clock_lead() -> float:
    # A pause between the two readings can only shrink the difference, so the largest is right.
    return max(time.time() - time.monotonic() for _ in range(3))


def _write_reply(sock: socket.socket, visit: Visit, reply: Reply) -> None:
    if reply.reset:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    try:
        _pause(sock, reply.delay)
        writes = reply.writes()
        pause_s, data = next(writes, (0.0, b""))
        for following in writes:
            _pause(sock, pause_s)
            sock.sendall(data)
            pause_s, data = following
        _pause(sock, pause_s)
        # Taken first, or the client's next request could seem to overlap this one.
        visit.ended = time.monotonic()
        sock.sendall(data)
    except OSError:
        visit.hung_up = True
        visit.ended = visit.ended or time.monotonic()
        raise


def _pause(sock: socket.socket, seconds: float) -> None:
    if not seconds:
        return
    with selectors.PollSelector() as selector:
        selector.register(sock, selectors.EVENT_READ)
        if selector.select(seconds):  # a client that awaits an answer sends nothing else
            raise ConnectionAbortedError("the client hung up")
