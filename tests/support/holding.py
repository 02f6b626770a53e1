"""A page that keeps its answer back, so that a test decides what happens while it is in flight."""

import threading

from everypage.local.site import Reply
from everypage.local.site.reply import html_page
from tests.support.waiting import wait_until


class HeldPage:
    """Every request for it waits until `release`."""

    def __init__(self, site, path, links=()):
        self.path = path
        self.url = site.route(path, self._answer)
        self._site = site
        self._reply = Reply(body=html_page(path, links))
        self._released = threading.Event()

    def wait_for_request(self, number=1):
        wait_until(lambda: self._site.hits(self.path) >= number, 90, f"a request for {self.path}")

    def release(self):
        self._released.set()

    def _answer(self, _):
        self._released.wait(200)
        return self._reply
