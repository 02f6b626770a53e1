"""Other tests judge politeness by this site's log, so the log must be able to accuse."""

import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, build_opener

from everypage.local.site import Reply, Site
from tests.support.waiting import wait_until


def read(url):
    with build_opener(ProxyHandler({})).open(url) as response:
        return response.read().decode()


def test_every_page_of_a_tree_is_reachable_from_its_root():
    with Site() as site:
        paths, found = site.tree(25, fanout=3), ["/"]
        for path in found:
            links = re.findall(r'href="(.*?)"', read(site.url(path)))
            found += [link for link in links if link not in found]
    assert sorted(found) == sorted(paths) and len(paths) == 25


def test_log_shows_overlap_only_when_there_was_some():
    together = threading.Barrier(3)
    with Site() as site, ThreadPoolExecutor(3) as threads:
        for _ in range(3):
            read(site.page("/alone"))
            time.sleep(0.05)
        assert (site.most_at_once(), site.hits("/alone")) == (1, 3)
        assert 0.04 < site.smallest_gap() < 60
        url = site.route("/together", lambda _: Reply(body=str(together.wait())))
        list(threads.map(read, [url] * 3))
        assert site.most_at_once() == 3


def test_visit_ends_when_the_client_hangs_up():
    with Site() as site:
        site.page("/", delay=600)
        with socket.create_connection((site.host, site.port)) as sock:
            sock.sendall(b"GET / HTTP/1.1\r\n\r\n")
        wait_until(lambda: site.visits and site.visits[0].ended)
    assert site.visits[0].hung_up
