"""Runs Tidemill and the best peer for each workload in turn, and prints a Markdown table. It needs Linux."""

import argparse
import os
import platform
import re
import signal
import sys
import time
import traceback
from contextlib import ExitStack
from importlib.metadata import distributions
from pathlib import Path
from statistics import median

import doors
import models
import orchestration
import psutil
import scale
import syncs
import wide
from sitting import Sitting

WIDE = [wide.columns, wide.text, wide.files, wide.tables, wide.xlsx, wide.jsonl, wide.parquet, wide.mysql]
WIDE += [wide.destination, wide.report, wide.workbook, doors.doors]
# Each with its peer.
WORKLOADS = {
    "chain": (orchestration.chain, "DBOS"),
    "fan": (orchestration.fan, "DBOS"),
    "latency": (orchestration.latency, "DBOS"),
    "cron": (orchestration.cron, "DBOS"),
    "start": (orchestration.start, "Dagster"),
    "idle": (orchestration.idle, "Prefect"),
    "postgres": (syncs.postgres, "dlt"),
    "csv": (syncs.csv, "dlt"),
    "merge": (syncs.merge, "dlt"),
    "rest": (syncs.rest, "dlt"),
    "models": (models.models, "SQLMesh"),
    "crowd": (scale.crowd, None),
    "graph": (scale.graph, None),
    "audience": (scale.audience, None),
    **{workload.__name__: (workload, None) for workload in WIDE},
}
HEAD = ["Work", "Tidemill", "Peak MB", "Best peer", "Its figure", "Peak MB", "Ratio"]


def figure(samples):
    return median(sample.figure for sample in samples)


def described(samples):
    def short(value):
        return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"

    figures = sorted(sample.figure for sample in samples)
    spread = f" ({short(figures[0])}–{short(figures[-1])})" if len(figures) > 1 else ""
    return [short(figure(samples)) + spread, f"{max(sample.megabytes for sample in samples):,.0f}"]


def cells(row, by_tool):
    ours, peers = by_tool["Tidemill"], {name: figure(found) for name, found in by_tool.items() if name != "Tidemill"}
    if not peers:
        return [row.title, *described(ours), "", "", "", ""]
    best = (max if row.more_is_better else min)(peers, key=peers.get)
    over, under = (figure(ours), peers[best]) if row.more_is_better else (peers[best], figure(ours))
    return [row.title, *described(ours), best, *described(by_tool[best]), f"{over / under:.2f}x" if under else ""]


def version(name, folder):
    found = distributions(path=[str(path) for path in folder.glob("lib/*/site-packages")])
    versions = {package.name.lower(): package.version for package in found}
    python = next(folder.glob("lib/python*")).name.removeprefix("python")
    engine = f", DuckDB {versions['duckdb']}" if "duckdb" in versions else ""
    return f"{name} {versions[name.lower()]} (Python {python}{engine})"


def report(sitting):
    for line in (HEAD, ["---"] * len(HEAD), *(cells(*pair) for pair in sitting.samples.items())):
        print(f"| {' | '.join(line)} |")
    processor = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1] or platform.machine()
    print(
        "\nMedians, with the least and the most. Memory is the PSS of all of a tool's processes together."
        f"\n{', '.join(version(*pair) for pair in sitting.environments.items())}."
        f"\nPython {platform.python_version()} on Linux, {os.cpu_count()} cores of {processor}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(WORKLOADS)}, wide. By default, all that have a peer")
    parser.add_argument("--rounds", type=int, help="how often each is measured (3)")
    parser.add_argument("--scale", type=float, help="multiplies the rows, steps and models")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--tiny", action="store_true", help="only see that it works, with this environment's Tidemill")
    given = parser.parse_args()
    names = given.names or [name for name, (_, peer) in WORKLOADS.items() if peer]
    names = [each for name in names for each in ([work.__name__ for work in WIDE] if name == "wide" else [name])]
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"There is no workload '{unknown.pop()}'. Choose from {', '.join(WORKLOADS)}.")
    rounds, share = (1, 0.01) if given.tiny else (3, 1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    failed = []
    with ExitStack() as resources:
        sitting = Sitting(given.rounds or rounds, given.scale or share, given.alone, given.tiny, resources)
        for tool in filter(None, ["Tidemill", *(WORKLOADS[name][1] for name in names if not given.alone)]):
            sitting.install(tool)
        for name in names:
            began, rows = time.monotonic(), set(sitting.samples)
            try:
                WORKLOADS[name][0](sitting)
            except Exception:  # the other figures are still worth having
                traceback.print_exc()
                failed.append(name)
                for row in set(sitting.samples) - rows:
                    del sitting.samples[row]
            print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
        report(sitting)
    return f"Failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main())
