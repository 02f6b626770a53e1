"""Real Redis servers: single, Sentinel and Cluster, each also with TLS and a login."""

import functools
import os
import subprocess
from contextlib import ExitStack
from urllib.parse import quote, urlencode

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from everypage.local.conda import conda_prefix
from everypage.local.redis_binary import find_redis_server
from tests.support.server_process import ServerProcess, free_port
from tests.support.waiting import wait_until

USER = "crawler"
PASSWORD = "p@ss/w:rd;#1"
_LOGIN = f"{USER}:{quote(PASSWORD, safe='')}@"


@functools.cache
def redis_binary():
    if os.environ.get("EVERYPAGE_TEST_REDIS") == "valkey":
        return conda_prefix("valkey-server") / "bin/valkey-server"
    return find_redis_server()


def make_certificate(directory):
    """A self-signed certificate for 127.0.0.1, with its key beside it."""
    certificate = directory / "tls.crt"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt"
    )
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return certificate


class RedisServer(ServerProcess):
    """`config` is lines of redis.conf. `secure` means TLS only, and a login as an ACL user."""

    not_ready_errors = (redis.ConnectionError, redis.TimeoutError)

    def __init__(self, *config, secure=False, certificate=None):
        super().__init__()
        self.certificate = certificate or (make_certificate(self.dir) if secure else None)
        listening = self._secure_config() if self.certificate else [f"port {self.port}"]
        lines = ["bind 127.0.0.1", *listening, *self._storage_config(), *config]
        (self.dir / "redis.conf").write_text("\n".join(lines) + "\n")

    def _storage_config(self):
        return ['save ""', "appendonly yes", "repl-diskless-sync-delay 0"]

    def _secure_config(self):
        return [
            "port 0",
            f"tls-port {self.port}",
            f"tls-cert-file {self.certificate}",
            f"tls-key-file {self.certificate.with_suffix('.key')}",
            f"tls-ca-cert-file {self.certificate}",
            "tls-auth-clients no",
            "tls-replication yes",
            "tls-cluster yes",
            "user default off",
            f'user {USER} on ">{PASSWORD}" ~* &* +@all',
            f"masteruser {USER}",
            f'masterauth "{PASSWORD}"',
        ]

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    @property
    def url(self):
        if self.certificate:
            return f"rediss://{_LOGIN}{self.address}/0?ssl_ca_certs={self.certificate}"
        return f"redis://{self.address}/0"

    def client(self, **options):
        return redis.Redis.from_url(self.url, retry=Retry(NoBackoff(), 0), **options)

    def call(self, *command):
        with self.client() as client:
            return client.execute_command(*command)

    def replication(self):
        with self.client() as client:
            return client.info("replication")

    def command(self):
        return [redis_binary(), self.dir / "redis.conf"]

    def answers(self):
        try:
            return self.call("PING")
        except redis.AuthenticationError:
            return True


class _SentinelServer(RedisServer):
    def _storage_config(self):
        return []

    def command(self):
        return [*super().command(), "--sentinel"]


class _ServerSet:
    """Runs inside `with`. `servers` are those that hold data."""

    def __init__(self, *config, secure=False):
        self._config = config
        self._secure = secure
        self._cleanup = ExitStack()
        self.certificate = None
        self.servers = []

    def _start(self, *config, kind=RedisServer):
        server = kind(*config, secure=self._secure, certificate=self.certificate)
        self.certificate = server.certificate
        return self._cleanup.enter_context(server)

    def _wait_for_replicas(self, count):
        def linked():
            links = [server.replication().get("master_link_status") for server in self.servers]
            return links.count("up") == count

        wait_until(linked, 60)

    def __enter__(self):
        try:
            self._form()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_):
        self._cleanup.close()


class SentinelSet(_ServerSet):
    """A master, a replica and three Sentinels, ready to fail over."""

    name = "frontier"

    def _form(self):
        master = self._start(*self._config)
        self.servers = [master, self._start(f"replicaof 127.0.0.1 {master.port}", *self._config)]
        self._wait_for_replicas(1)
        config = [
            f"sentinel monitor {self.name} 127.0.0.1 {master.port} 2",
            f"sentinel down-after-milliseconds {self.name} 2000",
            f"sentinel failover-timeout {self.name} 4000",
        ]
        if self._secure:
            config += [
                f"sentinel auth-user {self.name} {USER}",
                f'sentinel auth-pass {self.name} "{PASSWORD}"',
                f"sentinel sentinel-user {USER}",
                f'sentinel sentinel-pass "{PASSWORD}"',
            ]
        self.sentinels = [self._start(*config, kind=_SentinelServer) for _ in range(3)]
        wait_until(lambda: all(map(self._knows_everyone, self.sentinels)), 60)

    def _state(self, sentinel):
        with sentinel.client() as client:
            return client.sentinel_master(self.name)

    def _knows_everyone(self, sentinel):
        state = self._state(sentinel)
        return state["num-other-sentinels"] == 2 and state["num-slaves"] == 1

    @property
    def master(self):
        port = self._state(next(each for each in self.sentinels if each.running))["port"]
        return next(server for server in self.servers if server.port == port)

    @property
    def url(self):
        where = ",".join(sentinel.address for sentinel in self.sentinels) + f"/{self.name}"
        if not self._secure:
            return f"sentinel://{where}"
        login = {"sentinel_username": USER, "sentinel_password": PASSWORD}
        return f"sentinels://{_LOGIN}{where}?ssl_ca_certs={self.certificate}&{urlencode(login)}"


class ClusterSet(_ServerSet):
    """Three masters and, unless `replicas` is false, a replica of each."""

    def __init__(self, *config, secure=False, replicas=True):
        super().__init__(*config, secure=secure)
        self._size = 6 if replicas else 3

    def _form(self):
        bus_ports = [free_port() for _ in range(self._size)]
        config = ["cluster-enabled yes", "cluster-node-timeout 2000", *self._config]
        self.servers = [self._start(f"cluster-port {port}", *config) for port in bus_ports]
        masters, replicas = self.servers[:3], self.servers[3:]
        for index, master in enumerate(masters):
            first, last = 16384 * index // 3, 16384 * (index + 1) // 3 - 1
            master.call("CLUSTER", "ADDSLOTSRANGE", first, last)
            master.call("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
        for index, server in enumerate(self.servers):
            for other, bus_port in zip(self.servers[:index], bus_ports, strict=False):
                server.call("CLUSTER", "MEET", "127.0.0.1", other.port, bus_port)
        self._wait_for_all(lambda server: b"state:ok" in server.call("CLUSTER", "INFO"))
        for master, replica in zip(masters, replicas, strict=False):
            replica.call("CLUSTER", "REPLICATE", master.call("CLUSTER", "MYID"))
        self._wait_for_replicas(len(replicas))
        self._wait_for_all(
            lambda server: server.call("CLUSTER", "NODES").count(b"slave") == len(replicas)
        )

    def _wait_for_all(self, condition):
        wait_until(lambda: all(map(condition, self.servers)), 60, "the cluster to agree")

    @property
    def masters(self):
        running = [server for server in self.servers if server.running]
        return [server for server in running if server.replication()["role"] == "master"]

    def master_of(self, key):
        asked = self.masters[0]
        slot = asked.call("CLUSTER", "KEYSLOT", key)
        ranges = asked.call("CLUSTER", "SLOTS")
        port = next(owner[1] for first, last, owner, *_ in ranges if first <= slot <= last)
        return next(server for server in self.servers if server.port == port)

    @property
    def url(self):
        where = ",".join(server.address for server in self.servers)
        if self._secure:
            return f"rediss+cluster://{_LOGIN}{where}?ssl_ca_certs={self.certificate}"
        return f"redis+cluster://{where}"
