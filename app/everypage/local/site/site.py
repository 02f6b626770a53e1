"""The site's pages and its log of visits."""

import ssl
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Self

from everypage.local.site.reply import Reply, html_page
from everypage.local.site.server import Server
from everypage.local.site.visit import Visit, most_at_once, smallest_gap

Route = Reply | Callable[[Visit], Reply]


class Site:
    """Serves from construction until `stop`, or the end of a `with` block.

    A request is answered by the route for its path and query, else the route for its path
    alone, else `fallback`, which starts as a 404.
    """

    def __init__(
        self, host: str = "127.0.0.1", tls: ssl.SSLContext | None = None, port: int = 0
    ) -> None:
        self.host = host
        self.port = port
        self.visits: list[Visit] = []
        self.fallback: Route = Reply(404, "Not found")
        self._tls = tls
        self._routes: dict[str, Route] = {}
        self._hits: Counter[str] = Counter()
        self._log_lock = threading.Lock()
        self._server: Server | None = None
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """After a `stop`, listens on the same port again, with the same routes and log."""
        if self._server is None:
            self._server = Server(self.host, self.port, self._tls, self._answer)
            self.port = self._server.port

    def stop(self) -> None:
        if self._server is not None:
            self._server.stop()
            self._server = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def url(self, path: str = "/") -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self._tls else 'http'}://{host}:{self.port}{path}"

    def route(self, path: str, answer: Route) -> str:
        """Sets or replaces the answer for a path, and returns the path's URL."""
        self._routes[path] = answer
        return self.url(path)

    def page(
        self,
        path: str,
        links: Iterable[str] = (),
        title: str | None = None,
        html: str = "",
        head: str = "",
        **reply: Any,
    ) -> str:
        """An HTML page, titled with its path unless told. Other keywords go to `Reply`."""
        body = html_page(path if title is None else title, links, html, head)
        return self.route(path, Reply(body=body, **reply))

    def tree(self, pages: int, fanout: int = 10, root: str = "/", **reply: Any) -> list[str]:
        """Linked pages, each built when asked for. Returns their paths, `root` first.

        Page N is at `{root}page/N`, is titled "Page N", and links to its children, its parent
        and the root. Routes set before or after win over it. Other keywords go to `Reply`.
        """
        prefix = f"{root}page/"
        paths = [root, *(f"{prefix}{number}" for number in range(1, pages))]

        def build(visit: Visit) -> Reply:
            path = visit.path.partition("?")[0]
            number = 0 if path == root else int(path.removeprefix(prefix))
            children = paths[number * fanout + 1 : (number + 1) * fanout + 1]
            upwards = [paths[(number - 1) // fanout], root] if number else []
            return Reply(body=html_page(f"Page {number}", children + upwards), **reply)

        for path in paths:
            self._routes.setdefault(path, build)
        return paths

    def hits(self, path: str) -> int:
        return self._hits[path]

    def smallest_gap(self) -> float:
        """Seconds between the two closest starts; infinite before the second visit."""
        return smallest_gap(self.visits.copy())

    def most_at_once(self) -> int:
        return most_at_once(self.visits.copy())

    def clear_log(self) -> None:
        with self._log_lock:
            self.visits.clear()
            self._hits.clear()

    def _answer(self, visit: Visit) -> Reply:
        with self._log_lock:
            self._hits[visit.path] += 1
            visit.hit = self._hits[visit.path]
            self.visits.append(visit)
        bare_path = visit.path.partition("?")[0]
        route = self._routes.get(visit.path) or self._routes.get(bare_path) or self.fallback
        reply = route if isinstance(route, Reply) else route(visit)
        if reply.etag is not None and visit.headers.get("if-none-match") == reply.etag:
            reply = Reply(304, etag=reply.etag, delay=reply.delay)
        visit.status = reply.status
        return reply
