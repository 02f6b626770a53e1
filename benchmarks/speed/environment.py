"""The peers' own Python environment, and the variables that every crawler starts with."""

import os
import subprocess
import sys
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
VENV = Path(__file__).parents[2] / ".tools/peers"
PEER_PYTHON = VENV / "bin/python"
EVERYPAGE = Path(sys.executable).parent / "everypage"


def install_peers():
    requirements, stamp = PEERS / "requirements.txt", VENV / "installed"
    wanted = f"{VENV}\n{sys.version}\n{requirements.read_text()}"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing the peers in {VENV}", file=sys.stderr)
    for command in (
        [sys.executable, "-m", "venv", "--clear", VENV],
        [PEER_PYTHON, "-m", "pip", "install", "-q", "--no-deps", "-r", requirements],
    ):
        if subprocess.run(command, stdout=sys.stderr).returncode:
            sys.exit(f"Could not install the peers: `{' '.join(map(str, command))}` failed.")
    stamp.write_text(wanted)


def peer_versions():
    lines = (PEERS / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if "==" in line)
    return {name: pins[name] for name in ("scrapy", "scrapy-redis", "crawlee", "urllib3", "lxml")}


def clean_variables():
    """Without the user's settings, which could point a crawler at a proxy or at real data."""
    return {name: os.environ[name] for name in os.environ if _is_harmless(name)}


def _is_harmless(name):
    return name in ("PATH", "HOME", "LANG", "TMPDIR") or name.startswith("XDG_")
