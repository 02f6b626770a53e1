"""Peak memory of one export format's writer. Exits 1 at 200 MB or more.

Usage: python benchmarks/export_memory.py csv|jsonl|parquet|warc [ROWS]
"""

import resource
import sys
import tempfile
from typing import Any

from everypage.report.formats import writer_for

LIMIT_MB = 200


def page(number: int) -> dict[str, Any]:
    return {
        "job": "shop",
        "url": f"https://shop.example/products/{number}",
        "status": "success",
        "http_status": 200,
        "title": f"Product {number}",
        "fetched_at": "2024-03-05T14:30:00Z",
        "meta": {"sku": f"{number:08}"},
        "fields": {"price": number / 100, "tags": ["new", "sale"], "summary": "word " * 20},
    }


def main(extension: str, rows: int) -> int:
    with tempfile.TemporaryDirectory() as directory:
        written = writer_for(f"{directory}/pages.{extension}").write(map(page, range(rows)))
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes / 1e6
    print(f"{extension}: {written:,} rows, peak {peak_mb:.0f} MB")
    return 0 if peak_mb < LIMIT_MB else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 1_000_000))
