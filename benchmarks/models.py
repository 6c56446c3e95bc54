"""Times a job that builds 200 small chained caches, from its run's start to its end, under `tidemill up`.

usage: python benchmarks/models.py [MODELS] [RUNS]

The first run makes the tables, with a cold worker and warehouse. The others rebuild every one.
"""

import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

TIDEMILL = Path(sys.executable).with_name("tidemill")
ROWS = 1000


def models(count):
    """A chain in which every fifth also joins an earlier one."""
    yield f"select cast(i as bigint) as id, cast(i % 97 as bigint) as v from range({ROWS}) as t(i)"
    for n in range(1, count):
        join = f" join bench.m{n // 2} as b on a.id = b.id" if n % 5 == 0 else ""
        yield f"select a.id, (a.v + {'b.v' if join else n}) % 1009 as v from bench.m{n - 1} as a{join}"


def expected_sum(count):
    tables = [[i % 97 for i in range(ROWS)]]
    for n in range(1, count):
        tables.append([(v + (tables[n // 2][i] if n % 5 == 0 else n)) % 1009 for i, v in enumerate(tables[-1])])
    return sum(tables[-1])


def measure(folder, count, runs):
    def tidemill(*arguments):
        return json.loads(
            subprocess.check_output([TIDEMILL, "-C", folder, *arguments, "--json"], stderr=subprocess.DEVNULL)
        )

    seconds = []
    for _ in range(runs + 1):
        run = tidemill("run", "build")
        assert [step["status"] for step in run["steps"]] == ["succeeded"] * count
        seconds.append((datetime.fromisoformat(run["ended"]) - datetime.fromisoformat(run["started"])).total_seconds())
    assert tidemill("sql", f"select sum(v) as total from bench.m{count - 1}") == [{"total": expected_sum(count)}]
    return {"models": count, "first": seconds[0], "again": statistics.median(seconds[1:]), "all": seconds}


def main(count=200, runs=5):
    with tempfile.TemporaryDirectory() as folder:
        defined = {f"bench.m{n}": {"sql": sql, "cache": {}} for n, sql in enumerate(models(count))}
        Path(folder, "tidemill.yaml").write_text(
            json.dumps({"models": defined, "jobs": {"build": {"cache": "bench.*"}}})
        )
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = probe.getsockname()
        with subprocess.Popen(
            [TIDEMILL, "-C", folder, "up", "--port", str(address[1])], stdout=subprocess.DEVNULL
        ) as up:
            try:
                while not listening(address):
                    assert up.poll() is None, "tidemill up ended"
                    time.sleep(0.1)
                print(json.dumps(measure(folder, count, runs)))
            finally:
                up.terminate()


def listening(address):
    with socket.socket() as client:
        return client.connect_ex(address) == 0


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
