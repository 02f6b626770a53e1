"""Make or update a virtual environment: `make_environment.py DIRECTORY STAMP REQUIREMENT`."""

import fcntl
import shutil
import subprocess
import sys
import venv
from pathlib import Path


def main(directory: Path, stamp: str, requirement: str) -> None:
    directory.parent.mkdir(exist_ok=True)
    installed = directory / "installed"
    python = directory / "bin/python"
    with directory.with_suffix(".lock").open("w") as lock:
        # Two first runs may start together; the second then finds the work done.
        fcntl.flock(lock, fcntl.LOCK_EX)
        previous = installed.read_text() if installed.exists() and python.exists() else ""
        if previous == stamp:
            return
        print(f"Installing everypage's dependencies into {directory}", flush=True)
        installed.unlink(missing_ok=True)
        # A stamp is the checkout's path and two numbers. If only those changed, an update will do.
        if previous.rsplit(" ", 2)[0] != stamp.rsplit(" ", 2)[0]:
            shutil.rmtree(directory, ignore_errors=True)
            venv.create(directory, symlinks=True, with_pip=True)
        pip = [str(python), "-m", "pip", "--disable-pip-version-check", "--quiet"]
        if subprocess.run([*pip, "install", "--editable", requirement]).returncode:
            sys.exit("pip could not install everypage. Fix the error above and run this again.")
        # pip compiles only what it copies, and each process would otherwise do this at its start.
        sources = [str(directory.parent.parent / name) for name in ("app", "tasks")]
        subprocess.run([str(python), "-m", "compileall", "-q", *sources])
        installed.write_text(stamp)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Could not make the environment {sys.argv[1]}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
