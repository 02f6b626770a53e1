"""everypage beside other Python crawlers. Run `python -m benchmarks.speed --help`."""
