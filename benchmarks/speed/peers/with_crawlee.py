"""Crawlee with Parsel, storage in memory and no sessions: `enqueue_links`, or the tuned filter."""

import logging
import re

import uvloop
from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler
from crawlee.storage_clients import MemoryStorageClient
from shared import NewLinks, Rows, task


async def crawl():
    rows, new_links = Rows(), NewLinks()
    in_scope = re.compile(
        "|".join(re.escape(seed.removesuffix("index.html")) for seed in task.seeds)
    )

    async def handle(context):
        url, root = context.request.url.partition("#")[0], context.selector.root
        rows.add(url, context.http_response.status_code, root.findtext(".//title"))
        if not task.tuned:
            await context.enqueue_links(strategy="all", include=[in_scope])
        elif urls := list(new_links.among(url, root.xpath("//a/@href", smart_strings=False))):
            await context.add_requests(urls)

    crawler = ParselCrawler(
        request_handler=handle,
        storage_client=MemoryStorageClient(),
        use_session_pool=False,
        retry_on_blocked=False,
        respect_robots_txt_file=True,
        configure_logging=False,
        concurrency_settings=ConcurrencySettings(
            min_concurrency=task.concurrency,
            desired_concurrency=task.concurrency,
            max_concurrency=task.concurrency,
        ),
    )
    await crawler.run(task.seeds)
    rows.commit()


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    uvloop.run(crawl())
