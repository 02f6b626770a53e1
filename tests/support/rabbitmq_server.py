"""A real RabbitMQ from conda-forge."""

import os
import socket

import amqp

from everypage.local.conda import conda_prefix
from tests.support.server_process import ServerProcess, free_port


class RabbitMqServer(ServerProcess):
    not_ready_errors = (OSError, amqp.AMQPError)

    def __init__(self):
        super().__init__()
        self._prefix = conda_prefix("rabbitmq-server")
        self._distribution_port = free_port()
        self._epmd = _PortMapper(self._prefix)
        (self.dir / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            "distribution.listener.interface = 127.0.0.1\n"
        )
        (self.dir / "plugins").write_text("[].\n")

    @property
    def url(self):
        return f"amqp://guest:guest@127.0.0.1:{self.port}//"

    def start(self):
        self._epmd.start()
        return super().start()

    def close(self):
        super().close()
        self._epmd.close()

    def command(self):
        return [self._prefix / "lib/rabbitmq/sbin/rabbitmq-server"]

    def environment(self):
        return {
            "PATH": f"{self._prefix}/bin:{os.environ['PATH']}",
            "HOME": str(self.dir),
            "ERL_EPMD_PORT": str(self._epmd.port),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": f"test{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(self._distribution_port),
            "RABBITMQ_CONFIG_FILE": str(self.dir / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.dir / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.dir / "data"),
            "RABBITMQ_LOG_BASE": str(self.dir),
            "RABBITMQ_LOGS": "-",
            # With input allowed, the script becomes the server, so signals and `pid` are its own.
            "RABBITMQ_ALLOW_INPUT": "1",
            # One scheduler that does not spin while idle.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-noinput +S 1:1 +sbwt none +sbwtdcpu none",
        }

    def answers(self):
        with amqp.Connection(f"127.0.0.1:{self.port}", connect_timeout=5) as connection:
            return connection.connected


class _PortMapper(ServerProcess):
    """Erlang's epmd. Left to RabbitMQ, it would be a daemon that outlives the tests."""

    def __init__(self, prefix):
        super().__init__()
        self._prefix = prefix

    def command(self):
        return [self._prefix / "bin/epmd", "-address", "127.0.0.1", "-port", self.port]

    def answers(self):
        socket.create_connection(("127.0.0.1", self.port), timeout=5).close()
        return True
