"""docker-compose.yml as Compose resolves it, and its services as local processes."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from everypage.local.conda import conda_prefix
from tests.support.mysql_server import MySqlServer, mysql_binary
from tests.support.redis_servers import redis_binary
from tests.support.server_process import ServerProcess, free_port
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
ROLES = ("worker", "writer", "scheduler", "beat", "flower", "dashboard")
ENV_EXAMPLE = (ROOT / ".env.example").read_text()
# Each has every kind of character that .env.example allows.
PASSWORDS = {name: f"9._~-a{name}" for name in re.findall(r"^(\w+)=$", ENV_EXAMPLE, re.M)}


def compose_binary():
    return conda_prefix("docker-compose") / "bin/docker-compose"


def prometheus_program(name):
    """conda-forge's build has no promtool."""
    found = shutil.which(name)
    assert found, f"{name} is not on PATH. Install it, as with `apt install prometheus`."
    return found


def compose_config(env_text):
    """The finished `docker-compose config`, given this .env. It talks to no engine."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, ".env").write_text(env_text)
        options = ["--env-file", f"{home}/.env", "--profile", "*"]
        command = [compose_binary(), *options, "config", "--format", "json"]
        return subprocess.run(command, cwd=ROOT, env={"HOME": home}, capture_output=True, text=True)


def resolved(extra=""):
    done = compose_config("".join(f"{name}={word}\n" for name, word in PASSWORDS.items()) + extra)
    assert (done.returncode, done.stderr) == (0, "")
    # Its output is a Compose file again, in which a dollar sign is doubled.
    return json.loads(done.stdout.replace("$$", "$"))


def dockerfile(instruction):
    """The arguments of each such instruction."""
    return re.findall(rf"^{instruction} (.*)", (ROOT / "Dockerfile").read_text(), re.M)


class Container(ServerProcess):
    """A command with no variables but those given."""

    def __init__(self, words, variables):
        super().__init__()
        self._words = ["env", "-i", *(f"{name}={value}" for name, value in variables.items())]
        self._words += words

    def command(self):
        return self._words

    def answers(self):
        return True


class LocalCompose(ExitStack):
    """Host names and 0.0.0.0 become 127.0.0.1, ports free ones, and mounts go under `path`."""

    def __init__(self, path):
        super().__init__()
        self.path = path
        self.config = resolved()
        self.services = self.config["services"]
        self.running = {}
        self.ports = {}
        self._rewrites = {"0.0.0.0": "127.0.0.1", "/tmp/everypage": f"{path}/everypage"}
        for name, service in self.services.items():
            for port in service.get("ports", ()):
                self.ports[name] = free_port()
                self._rewrites[str(port["target"])] = str(self.ports[name])
                self._rewrites[f"{name}:{port['target']}"] = f"127.0.0.1:{self.ports[name]}"
        for name in ("redis", "prometheus"):
            self._mount(self.services[name])

    def _mount(self, service):
        for secret in service.get("secrets", ()):
            file = self.path / secret["source"]
            file.write_text(PASSWORDS[self.config["secrets"][secret["source"]]["environment"]])
            self._rewrites[f"/run/secrets/{secret['source']}"] = str(file)
        for volume in service["volumes"]:
            place = Path(tempfile.mkdtemp(dir=self.path))
            self._rewrites[volume["target"]] = str(place)
            if volume["type"] == "bind":
                for file in Path(volume["source"]).iterdir():
                    (place / file.name).write_text(self._rewrite(file.read_text()))

    def _rewrite(self, text):
        longest_first = sorted(self._rewrites, key=len, reverse=True)
        pattern = rf"(?<![\w/])({'|'.join(map(re.escape, longest_first))})(?!\w)"
        return re.sub(pattern, lambda found: self._rewrites[found[0]], text)

    def _variables(self, name):
        service = self.services[name]
        image = dict(line.split("=", 1) for line in dockerfile("ENV")) if "build" in service else {}
        variables = image | service.get("environment", {})
        programs = [Path(sys.executable).parent, redis_binary().parent, mysql_binary().parent]
        search_path = os.pathsep.join([*map(str, programs), os.environ["PATH"]])
        return {key: self._rewrite(text) for key, text in variables.items()} | {"PATH": search_path}

    def start(self, name):
        service = self.services[name]
        words = [*map(self._rewrite, (service.get("entrypoint") or []) + service["command"])]
        if name == "mysql":
            self.running[name] = [self._mysql(words[1:], service["environment"])]
            return
        if name in self.ports:
            assert "127.0.0.1" in " ".join(words), "it would listen on every interface"
        self.running[name] = [
            self.enter_context(Container(words, self._variables(name)))
            for _ in range(service.get("deploy", {}).get("replicas", 1))
        ]

    def _mysql(self, options, variables):
        """What the image's entry point does."""
        server = MySqlServer(*options)
        server.port = self.ports["mysql"]
        self.enter_context(server)
        user, database = f"{variables['MYSQL_USER']}@'127.0.0.1'", variables["MYSQL_DATABASE"]
        server.execute(
            f"CREATE DATABASE {database}",
            f"CREATE USER {user} IDENTIFIED BY '{variables['MYSQL_PASSWORD']}'",
            f"GRANT ALL ON {database}.* TO {user}",
        )
        return server

    def _run(self, name, words):
        return subprocess.run(
            words, env=self._variables(name), cwd=self.path, capture_output=True, text=True
        )

    def is_healthy(self, name):
        kind, *words = map(self._rewrite, self.services[name]["healthcheck"]["test"])
        shell = ["sh", "-c"] if kind == "CMD-SHELL" else []
        return self._run(name, shell + words).returncode == 0

    def wait_until_healthy(self, name):
        def healthy():
            for process in self.running[name]:
                assert process.running, process.log.read_text()
            return self.is_healthy(name)

        wait_until(healthy, 120, f"{name} to be healthy", interval=1)

    def cli(self, *arguments):
        """The output of `docker compose run cli ARGUMENTS`."""
        done = self._run("cli", [*self.services["cli"]["entrypoint"], *map(str, arguments)])
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def url(self, name, path):
        return f"http://127.0.0.1:{self.ports[name]}{path}"
