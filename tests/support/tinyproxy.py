"""A real HTTP proxy, which wants a password and signs what it forwards with `Via`."""

import shutil
import socket

from tests.support.server_process import ServerProcess


class Tinyproxy(ServerProcess):
    login = ("crawler", "hunter2")

    def command(self):
        binary = shutil.which("tinyproxy")
        assert binary, "install tinyproxy"
        config = self.dir / "tinyproxy.conf"
        config.write_text(
            f"Port {self.port}\nListen 127.0.0.1\nTimeout 60\nLogLevel Critical\n"
            f"BasicAuth {' '.join(self.login)}\n"
        )
        return [binary, "-d", "-c", config]

    def answers(self):
        socket.create_connection(("127.0.0.1", self.port)).close()
        return True

    @property
    def url(self):
        return f"http://{':'.join(self.login)}@127.0.0.1:{self.port}"
