"""A TCP proxy in front of the broker, which can reset its connections or silently drop them."""

import asyncio
import socket
import struct
import threading
from contextlib import suppress


class Relay:
    def __init__(self, target_port):
        self._target_port = target_port
        self._links = set()
        self._loop = asyncio.new_event_loop()
        listening = self._loop.create_server(lambda: _End(self._connect), "127.0.0.1", 0)
        self._server = self._loop.run_until_complete(listening)
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._server.close)
        self._for_all(_End.reset)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def reset(self):
        """Returns how many connections got a TCP reset."""
        return self._for_all(_End.reset, spare_silent=True)

    def drop(self):
        """Open connections carry nothing ever again, as behind a firewall that forgot them."""
        return self._for_all(_End.silence, spare_silent=True)

    def _for_all(self, action, spare_silent=False):
        async def act():
            self._links = {end for end in self._links if not end.transport.is_closing()}
            ends = [end for end in self._links if not (spare_silent and end.silent)]
            for end in ends:
                action(end)
            return len(ends) // 2

        return asyncio.run_coroutine_threadsafe(act(), self._loop).result()

    async def _connect(self, near):
        try:
            _, far = await self._loop.create_connection(_End, "127.0.0.1", self._target_port)
        except OSError:
            return near.reset()
        near.peer, far.peer = far, near
        self._links |= {near, far}
        return near.transport.resume_reading()


class _End(asyncio.Protocol):
    def __init__(self, connect=None):
        self.peer = None
        self.silent = False
        self._connect = connect

    def connection_made(self, transport):
        self.transport = transport
        if self._connect:
            transport.pause_reading()
            self._connecting = asyncio.ensure_future(self._connect(self))

    def data_received(self, data):
        if self.peer and not self.silent and not self.peer.transport.is_closing():
            self.peer.transport.write(data)

    def connection_lost(self, _):
        if self.peer and not self.silent:
            self.peer.transport.close()

    def silence(self):
        self.silent = True

    def reset(self):
        with suppress(OSError):
            sock = self.transport.get_extra_info("socket")
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.transport.abort()
