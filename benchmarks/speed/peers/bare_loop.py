"""The limit: threads, urllib3 and lxml, with no robots.txt and no queue that outlives a crash."""

import queue
import ssl
import threading

import urllib3
from lxml import etree
from shared import NewLinks, Rows, task


def fetch_forever(http, waiting, fetched):
    parser = etree.HTMLParser(encoding="utf-8", collect_ids=False)
    find_hrefs = etree.XPath("//a/@href", smart_strings=False)
    while True:
        url = waiting.get()
        try:
            response = http.request("GET", url)
            root = etree.fromstring(response.data, parser)
            fetched.put((url, response.status, root.findtext(".//title"), find_hrefs(root)))
        except Exception as error:
            fetched.put((url, None, repr(error), []))


def crawl():
    tls = ssl.create_default_context() if task.seeds[0].startswith("https:") else None
    http = urllib3.PoolManager(len(task.seeds), maxsize=task.concurrency, ssl_context=tls)
    waiting, fetched = queue.SimpleQueue(), queue.SimpleQueue()
    for _ in range(task.concurrency):
        threading.Thread(target=fetch_forever, args=(http, waiting, fetched), daemon=True).start()

    rows, new_links = Rows(), NewLinks()
    for seed in task.seeds:
        waiting.put(seed)
    unfinished = len(task.seeds)
    while unfinished:
        url, status, title, hrefs = fetched.get()
        rows.add(url, status, title)
        for link in new_links.among(url, hrefs):
            waiting.put(link)
            unfinished += 1
        unfinished -= 1
    rows.commit()


if __name__ == "__main__":
    crawl()
