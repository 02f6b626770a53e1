import subprocess
import sys

import pytest

from everypage.local.redis_binary import find_redis_server
from everypage.model.errors import Unavailable


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """No Redis on PATH or in the cache."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("EVERYPAGE_CONDA_CHANNEL", (tmp_path / "no-channel").as_uri())
    return tmp_path


def install(directory, version):
    binary = directory / "redis-server"
    directory.mkdir(parents=True, exist_ok=True)
    binary.write_text(f"#!/bin/sh\necho Redis server v={version} sha=0\n")
    binary.chmod(0o755)
    return binary


def test_a_redis_on_path_is_used_without_fetching(bare_machine):
    binary = install(bare_machine, "7.0.15")
    assert find_redis_server() == binary


def test_an_old_redis_is_refused_and_a_failed_fetch_names_the_install_command(bare_machine):
    install(bare_machine, "6.2.14")
    with pytest.raises(Unavailable, match=r"(?s)too old.*could not fetch.*(apt|brew) install"):
        find_redis_server()


def test_an_interrupted_fetch_is_not_trusted(bare_machine):
    install(bare_machine / "cache/everypage/redis-server/bin", "8.0.0")
    with pytest.raises(Unavailable, match="could not fetch"):
        find_redis_server()


def test_finding_redis_does_not_load_the_package_solver():
    code = "import sys, everypage.local.stack; sys.exit('rattler' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
