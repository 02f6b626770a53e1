"""A crawl from Python: python examples/headlines.py [URL]"""

import sys
from collections.abc import Iterator

import everypage


def parse(page: everypage.Page) -> Iterator[dict[str, str]]:
    if page.css("time"):
        yield {"headline": page.css("h1")[0]}


# Workers import this file for `parse`, so the crawl must not start on import.
if __name__ == "__main__":
    url = sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:8000/news/"
    results = everypage.run(url, name="headlines", scope="prefix", delay=0.1, hook=parse)
    for item in results.items(order_by="headline"):
        print(item["fields"]["headline"])
