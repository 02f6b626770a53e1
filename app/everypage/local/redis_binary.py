"""Find a `redis-server` that is new enough, or fetch one."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from everypage.local.conda import conda_prefix
from everypage.model.errors import Unavailable

MIN_MAJOR_VERSION = 7


def find_redis_server() -> Path:
    """The one on `PATH`, else conda-forge's. An older one on `PATH` is passed over."""
    on_path = shutil.which("redis-server")
    if on_path and _is_usable(on_path):
        return Path(on_path).absolute()
    try:
        fetched = conda_prefix("redis-server", f">={MIN_MAJOR_VERSION}") / "bin/redis-server"
        if not _is_usable(str(fetched)):
            raise Unavailable(f"{fetched} does not run (delete {fetched.parents[1]} to refetch)")
    except Unavailable as error:
        found = f"{on_path} is too old or does not run" if on_path else "none is on PATH"
        command = (
            "brew install redis" if sys.platform == "darwin" else "sudo apt install redis-server"
        )
        raise Unavailable(
            f"Redis {MIN_MAJOR_VERSION} or newer is needed, but {found}, and {error}\n"
            f"Install it with `{command}`, or set EVERYPAGE_REDIS_URL to a running Redis."
        ) from None
    return fetched


def _is_usable(binary: str) -> bool:
    try:
        banner = subprocess.run([binary, "--version"], capture_output=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    version = re.search(rb"\bv=(\d+)\.", banner)
    return version is not None and int(version[1]) >= MIN_MAJOR_VERSION
