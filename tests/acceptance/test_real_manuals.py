"""Two real sites, from Debian's packages, with `wget -r` as the judge of what can be reached."""

import json
import mimetypes
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

import pytest

from everypage.local.site import Reply
from tests.support.project import FAST

MANUALS = {
    "postgresql-doc-15": (Path("/usr/share/doc/postgresql-doc-15/html"), 1100),
    "python3.11-doc": (Path("/usr/share/doc/python3.11/html"), 450),
}


def files_of(root):
    def answer(visit):
        path = root / unquote(visit.path.partition("?")[0]).lstrip("/")
        if not path.is_file():
            return Reply(404)
        kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
        return Reply(body=path.read_bytes(), headers={"Content-Type": kind})

    return answer


@pytest.mark.parametrize("package", MANUALS)
def test_a_manual_gives_every_page_that_wget_gets_with_one_request_each(project, site, package):
    root, at_least = MANUALS[package]
    if not (root.is_dir() and shutil.which("wget")):
        pytest.skip(f"needs the Debian packages {package} and wget")
    site.fallback = files_of(root)
    wget = ["wget", "--recursive", "--level=inf", "--quiet", "--no-proxy", "--delete-after"]
    subprocess.run([*wget, site.url("/index.html")], cwd=project.path, timeout=120)
    reached = {site.url(visit.path) for visit in site.visits if visit.status == 200}
    expected = {url for url in reached if url.endswith(".html")}
    assert len(expected) > at_least
    site.clear_log()

    project.run("crawl", site.url("/index.html"), *FAST, "-o", "pages.jsonl")

    with (project.path / "pages.jsonl").open() as lines:
        pages = [json.loads(line) for line in lines]
    assert expected - {page["url"] for page in pages if page["status"] == "success"} == set()
    requests = Counter(site.url(visit.path) for visit in site.visits)
    assert requests == Counter([site.url("/robots.txt"), *(page["url"] for page in pages)])
    assert set(requests.values()) == {1}
