"""One invocation's results as Markdown: medians, ranges, and the ratios to the targets."""

from statistics import median

from benchmarks.speed.crawlers import CRAWLERS
from benchmarks.speed.works import WORKS

PER_CPU, PER_SECOND, MEMORY = "pages_per_cpu_second", "pages_per_second", "peak_pss_mb"
TUNED_PEERS = ("scrapy-tuned", "scrapy-redis-tuned", "crawlee-tuned")
# The kind of target, our entry, the peers whose best it is held against, the figure, the ratio.
TARGETS_ON_A = (
    ("must", "everypage", ("scrapy-redis",), PER_CPU, 3),
    ("must", "everypage", ("scrapy",), PER_CPU, 1.5),
    ("aim", "everypage", ("scrapy-tuned",), PER_CPU, 1),
    ("aim", "everypage", TUNED_PEERS, PER_CPU, 1),
    ("must", "everypage-batch", ("scrapy-tuned",), PER_CPU, 1.5),
    ("must", "everypage-batch", TUNED_PEERS, PER_CPU, 1.5),
    ("aim", "everypage-batch", ("scrapy-redis",), PER_CPU, 10),
    ("aim", "everypage-batch", ("bare",), PER_CPU, 0.5),
)
TARGETS_ELSEWHERE = (
    ("must", "everypage", ("scrapy",), PER_CPU, 1),
    ("must", "everypage", ("scrapy",), PER_SECOND, 1),
)


def markdown(results):
    sections = [
        _work_table(name, work) + _target_table(name, work)
        for name, work in results["works"].items()
    ]
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    method = (
        "Medians, with the range in brackets. CPU time and memory (the sum of PSS) cover all of a "
        "crawler's processes, from start-up to exit, and not the sites' server. "
        f"{results['machine']}; {versions}."
    )
    return "\n\n".join([*sections, method])


def figures(work, crawler, figure):
    """Nothing if any run failed: a crawler that loses pages has no speed."""
    runs = work["runs"].get(crawler, [])
    return [] if any("failure" in run for run in runs) else [run[figure] for run in runs]


def _work_table(name, work):
    lines = [
        f"### Work {name}: {WORKS[name]} ({work['pages']:,} pages)\n",
        "| Crawler | Pages per CPU-second | Pages per second | Peak memory, MB | Runs |",
        "|---|--:|--:|--:|--:|",
    ]
    notes = []
    for crawler, runs in work["runs"].items():
        label = CRAWLERS[crawler].label
        cells = [_spread(figures(work, crawler, kind)) for kind in (PER_CPU, PER_SECOND, MEMORY)]
        lines.append(f"| {label} | {' | '.join(cells)} | {len(runs)} |")
        notes += [f"{label}: {run['failure'].splitlines()[0]}." for run in runs if "failure" in run]
        if repeats := max(run.get("repeated_requests", 0) for run in runs):
            notes.append(f"{label}: up to {repeats} repeated requests in a run.")
    return "\n\n".join(["\n".join(lines), *notes])


def _spread(values):
    if not values:
        return "failed"
    spread = f" ({min(values):,.0f}–{max(values):,.0f})" if len(values) > 1 else ""
    return f"{median(values):,.0f}{spread}"


def _target_table(name, work):
    rows = []
    for kind, ours, peers, figure, wanted in TARGETS_ON_A if name == "A" else TARGETS_ELSEWHERE:
        if ours not in work["runs"]:
            continue
        values = {crawler: figures(work, crawler, figure) for crawler in (ours, *peers)}
        against = "the best tuned peer" if len(peers) > 1 else CRAWLERS[peers[0]].label
        outcome = "| not measured"
        measured = [peer for peer in peers if values[peer]]
        if values[ours] and measured:
            best = max(measured, key=lambda peer: median(values[peer]))
            ratio = median(values[ours]) / median(values[best])
            outcome = f"{ratio:.2f}× | {'met' if ratio >= wanted else '**missed**'}"
            if len(peers) > 1:
                against += f" ({CRAWLERS[best].label}; {len(measured)} of {len(peers)} measured)"
        unit = "per CPU-second" if figure == PER_CPU else "per second"
        rows.append(
            f"| {CRAWLERS[ours].label} | {against} | {unit} | {kind}: {wanted:g}× | {outcome} |"
        )
    header = "\n\n| Mode | Against | Pages | Target | Ratio | Result |\n|---|---|---|---|--:|---|\n"
    return header + "\n".join(rows) if rows else ""
