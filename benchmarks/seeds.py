"""Time and peak memory of `everypage submit --seeds` on a generated CSV. Nothing is fetched."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1_000_000)
    seeds = parser.parse_args().seeds
    with tempfile.TemporaryDirectory() as directory:
        table = Path(directory, "seeds.csv")
        with table.open("w") as file:
            file.write("sku,url\n")
            for n in range(seeds):
                file.write(f"{n:08},https://shop-{n % 1000}.example/products/blue-kettle-{n}\n")
        everypage, where = [sys.executable, "-m", "everypage"], ["--dir", f"{directory}/data"]
        began = time.monotonic()
        process = subprocess.Popen([*everypage, "submit", "--seeds", table, *where])
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - began
        stored = json.loads(subprocess.check_output([*everypage, "status", "--json", *where]))
    if status or stored["counts"]["waiting"] != seeds:
        sys.exit(f"Not every seed was stored: {stored['counts']}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    print(f"{seeds:,} seeds: {seconds:.1f} s ({cpu_seconds:.1f} s of CPU), {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
