"""The shop keeps its stock in a script, which no selector can take apart."""

import json
import re
from collections.abc import Iterator

from everypage import Item, Page


def parse(page: Page) -> Iterator[Item]:
    for found in re.findall(r"var stock = (\{.*?\});", page.text):
        for sku, count in json.loads(found).items():
            yield Item(rule="stock", key=sku, fields={"sku": sku, "count": count})
