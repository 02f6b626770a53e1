"""How a pass's open URLs are spread over hosts."""

from collections.abc import Iterator

from sqlalchemy import Connection, func, select

from everypage.model.entry import Run
from everypage.store.schema import urls
from everypage.store.statements import in_run


def open_urls_by_host(connection: Connection, run: Run) -> Iterator[tuple[str, int]]:
    after_scheme = func.substr(urls.c.url, func.instr(urls.c.url, "//") + 2)
    host = func.substr(after_scheme, 1, func.instr(after_scheme, "/") - 1).label("host")
    is_open = (in_run(urls, run), urls.c.queue.is_not(None))
    query = select(host, func.count()).where(*is_open).group_by("host")
    yield from connection.execute(query.execution_options(yield_per=10_000))
