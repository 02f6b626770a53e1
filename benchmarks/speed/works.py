"""The four works: what is served, how, and which pages a crawler must come back with."""

import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin

import lxml.html

from benchmarks.speed.nginx import AccessLog, free_port, make_certificates, running_nginx
from benchmarks.speed.pages import Writer, path_of

CONCURRENCY = 32
HOSTS = 50
LATENCY_SECONDS = 0.2
MANUAL = Path("/usr/share/doc/postgresql-doc-15/html")
WORKS = {
    "A": "32 KB pages with 50 links each, on 50 hosts",
    "B": "as A, with 200 ms of latency",
    "C": "as A, over TLS",
    "D": "the PostgreSQL manual, on one host",
}


@dataclass
class Site:
    seeds: list[str]
    titles: dict[str, str]  # by URL, for every page that can be reached from the seeds
    log: AccessLog
    ca_bundle: Path | None


@contextmanager
def serve(work, pages, directory):
    """Serve `work` from loopback addresses. The manual ignores `pages`."""
    root = directory / "www"
    root.mkdir(parents=True)
    hosts = [f"127.0.0.{n + 1}" for n in range(1 if work == "D" else min(HOSTS, pages))]
    port, scheme = free_port(), "https" if work == "C" else "http"
    origins = {f"{scheme}://{host}:{port}": root / host for host in hosts}
    titles = _link_manual(origins) if work == "D" else _write_pages(origins, pages)
    ca_bundle = make_certificates(directory, hosts) if work == "C" else None
    latency_seconds = LATENCY_SECONDS if work == "B" else 0
    with running_nginx(directory, hosts, port, work == "C", latency_seconds) as log:
        yield Site([origin + path_of(0) for origin in origins], titles, log, ca_bundle)


def _write_pages(origins, pages):
    sizes = {origin: len(range(n, pages, len(origins))) for n, origin in enumerate(origins)}
    writer, titles = Writer(sizes), {}
    for origin, root in origins.items():
        for number in range(sizes[origin]):
            title, body = writer.page(origin, number)
            file = root / path_of(number).lstrip("/")
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(body)
            titles[origin + path_of(number)] = title
    return titles


def _link_manual(origins):
    if not MANUAL.is_dir():
        sys.exit(f"Work D needs {MANUAL}: sudo apt install postgresql-doc-15")
    [(origin, root)] = origins.items()
    root.symlink_to(MANUAL)
    titles, waiting = {}, {origin + path_of(0)}
    while waiting:
        url = waiting.pop()
        file = MANUAL / url.removeprefix(origin + "/")
        if url in titles or not url.startswith(origin + "/") or not file.is_file():
            continue
        page = lxml.html.parse(file)
        titles[url] = page.findtext(".//title")
        waiting.update(urljoin(url, href.partition("#")[0]) for href in page.xpath("//a/@href"))
    return titles
