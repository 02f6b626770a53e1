"""The package works away from its checkout. Its declared dependencies are linked, not fetched."""

import json
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from itertools import product
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.project import FAST

ROOT = Path(__file__).resolve().parents[2]
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
# hatchling is in the dev extra, so building needs no network.
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_a_wheel(directory):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", directory, ROOT)
    return next(directory.glob("everypage-*.whl"))


def from_a_git_url(directory):
    """A repository of the working tree, so that it is the code under test that is installed."""
    for name in ("app", "tasks"):
        shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, directory)
    git = ("git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@site.test")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message", "All")
    return f"git+{directory.as_uri()}"


def declared_dependencies():
    """The top-level files of all that pip would install with everypage, and of nothing else."""
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    wanted, seen, files = [(text, "") for text in declared], set(), set()
    while wanted:
        text, extra = asked = wanted.pop()
        requirement = Requirement(text)
        marker = requirement.marker
        if asked in seen or (marker and not marker.evaluate({"extra": extra})):
            continue
        seen.add(asked)
        found = distribution(requirement.name)
        files |= {found.locate_file(file.parts[0]) for file in found.files}
        wanted += product(found.requires or (), ["", *requirement.extras])
    return {path for path in files if path.name not in ("..", "__pycache__")}


@pytest.mark.parametrize("source", [from_a_wheel, from_a_git_url])
def test_an_installed_copy_crawls(project, site, tmp_path, source):
    environment = tmp_path / "environment"
    venv.create(environment, symlinks=True)
    python = environment / "bin/python"
    packages = next(environment.glob("lib/python*/site-packages"))
    (build_tools := packages / "build-tools.pth").write_text(sysconfig.get_path("purelib"))
    requirement = source(tmp_path / "source")
    run(python, *PIP[1:], "install", *OFFLINE, "--ignore-installed", requirement)
    build_tools.unlink()
    for path in declared_dependencies():
        (packages / path.name).symlink_to(path)
    where = "import everypage as a, everypage_tasks as b; print(a.__file__, b.__file__, sep='\\n')"
    for path in run(python, "-c", where, cwd=project.path).splitlines():
        assert Path(path).is_relative_to(packages)
    paths = site.tree(20)

    command = (environment / "bin/everypage", "crawl", site.url(), *FAST, "-o", "pages.jsonl")
    run(*command, cwd=project.path, env=project.env, timeout=150)

    pages = map(json.loads, (project.path / "pages.jsonl").read_text().splitlines())
    assert {page["url"]: page["status"] for page in pages} == dict.fromkeys(
        map(site.url, paths), "success"
    )
