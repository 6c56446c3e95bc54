"""Times syncs of a 14-column table into the warehouse, from a run's start to its end, while `tidemill up` runs.

usage: python benchmarks/syncs.py POSTGRES_URL [--rows N] [--rounds N] [--peer PYTHON]

The database's table `orders` is replaced. PYTHON has dlt[duckdb,sql_database,parquet], connectorx, pandas and
psycopg2 installed; it does the same work by dlt's fastest way, in turn with each run.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import psutil
import psycopg

TIDEMILL = Path(sys.executable).with_name("tidemill")
PROJECT = """
connections:
  db: {kind: postgres, url: "URL"}
  drop: {kind: files, path: .}
jobs:
  postgres: {sync: {from: db, schema: postgres, tables: [orders]}}
  csv: {sync: {from: drop, schema: csv, tables: [orders]}}
  keep: {sync: {from: db, schema: keep, tables: {orders: {mode: merge, key: id, cursor: updated_at, deletes: keep}}}}
  mirror: {sync: {from: db, schema: mirror, tables: {orders: {mode: merge, key: id, cursor: updated_at}}}}
"""
ORDERS = """
    create table orders as select
        i::bigint as id, (h % 250000)::int as customer_id, (1 + h % 9)::int as quantity,
        (h % 9999999 / 100.0)::numeric(12,2) as amount,
        case when h % 10 >= 3 then h % 4999 / 100.0 end::numeric(12,2) as discount,
        (array['new','paid','shipped','delivered','returned'])[1 + h / 7 % 5] as status,
        (array['US','DE','FR','GB','JP','BR','IN','ES'])[1 + h / 11 % 8] as country,
        'user' || h % 250000 || '@example.com' as email,
        case when h / 13 % 4 = 0 then 'Leave at the door, ref ' || md5(h::text) end as note,
        at as created_at, at + h % 999983 * interval '1 us' as updated_at,
        case when h / 17 % 10 > 0 then date '2024-01-02' + (i / 8640 + h % 7)::int end as ship_date,
        h / 19 % 5 = 0 as is_gift, md5(i::text)::uuid as order_uuid
    from generate_series(1, {}) i,
        lateral (select abs(hashint4(i)::bigint) as h, timestamptz '2020-01-01 00:00Z' + i * interval '10 s' as at) x;
    alter table orders add primary key (id);
    create index on orders (updated_at)"""
CHANGE = """
    update orders set quantity = quantity % 9 + 1,
        updated_at = (select max(updated_at) from orders) + interval '1 s' + id * interval '1 us'
    where id % 100 = 0"""
CHECKSUM = "select concat_ws('/', count(*), sum(quantity), sum(amount::decimal(18,2)), count(note)) as sum from {}"
# Reads the name of a workload on each line, and answers with its seconds.
PEER = """
import sys, time, connectorx, dlt, duckdb, pandas, pyarrow.csv
from dlt.sources.sql_database import sql_table
url = sys.argv[1]
def table(options={}, **more):
    return sql_table(url.replace("://", "+psycopg2://", 1), "orders", chunk_size=100_000, backend="connectorx",
        backend_kwargs={"conn": url, "return_type": "arrow", **options}, **more)
def source(work):
    if work == "postgres":
        return table({"return_type": "arrow_stream", "partition_on": "id", "partition_num": 2})
    if work == "csv":
        options = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
        return dlt.resource([pyarrow.csv.read_csv("orders.csv", convert_options=options)], name="orders")
    return table(primary_key="id", incremental=dlt.sources.incremental("updated_at", range_start="open"),
        write_disposition={"disposition": "merge", "strategy": "delete-insert"})
for work in map(str.strip, sys.stdin):
    name = "peer_merge" if work == "merge" else f"peer_{time.time_ns()}"
    start = time.perf_counter()
    with duckdb.connect(f"{name}.duckdb", config={"autoinstall_known_extensions": False}) as database:
        pipeline = dlt.pipeline(name, "peer", destination=dlt.destinations.duckdb(database), dataset_name="raw")
        pipeline.run(source(work), loader_file_format="parquet")
    print(time.perf_counter() - start, flush=True)
"""


def tidemill(folder, *arguments):
    return json.loads(subprocess.check_output([TIDEMILL, "-C", folder, *arguments, "--json"]))


def make_source(database, rows, folder):
    database.execute("set timezone = 'UTC'; drop table if exists orders")
    database.execute(ORDERS.format(rows))
    database.execute("vacuum (freeze, analyze) orders")
    names = [column.name for column in database.execute("select * from orders limit 0").description]
    select = f"select {', '.join(names).replace('is_gift', 'is_gift::text')} from orders"
    with (
        (folder / "orders.csv").open("wb") as file,
        database.cursor().copy(f"copy ({select}) to stdout csv header") as copy,
    ):
        file.writelines(copy)


@contextmanager
def serving(folder):
    """Yields a list that holds the peak memory of all Tidemill's processes together, in MB."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    peak = [0]

    def watch():
        while server.poll() is None:
            with suppress(psutil.Error):
                family = {psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)}
                # The warehouse's server is nobody's child.
                family |= {
                    p for p in psutil.process_iter(["cmdline"]) if str(folder) in " ".join(p.info["cmdline"] or ())
                }
                peak[0] = max(peak[0], sum(p.memory_full_info().pss for p in family) >> 20)
            time.sleep(0.5)

    with subprocess.Popen([TIDEMILL, "-C", folder, "up", "--port", str(port)], stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            threading.Thread(target=watch, daemon=True).start()
            yield peak
        finally:
            server.terminate()


@contextmanager
def peer_process(python, url, folder):
    if not python:
        yield lambda work: None
        return
    settings = {"RUNTIME__DLTHUB_TELEMETRY": "false", "DATA_WRITER__BUFFER_MAX_ITEMS": "100000"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([python, "-c", PEER, url], cwd=folder, env=os.environ | settings, **pipes) as peer:

        def run(work):
            print(work, file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        yield run


def measure(options, database, folder, peer):
    times = defaultdict(list)

    def run(name, job, rows, peers):
        ran = tidemill(folder, "run", job)
        (loaded,) = tidemill(folder, "sql", CHECKSUM.format(f'"{job}".orders'))
        assert (ran["rows"], loaded["sum"]) == (rows, database.execute(CHECKSUM.format("orders")).fetchone()[0])
        seconds = (datetime.fromisoformat(ran["ended"]) - datetime.fromisoformat(ran["started"])).total_seconds()
        times[name].append((seconds, peers))

    for job in ("keep", "mirror"):
        tidemill(folder, "run", job)
    peer("merge")
    for _ in range(options.rounds):
        run("PostgreSQL, full load", "postgres", options.rows, peer("postgres"))
        run("CSV", "csv", options.rows, peer("csv"))
    for _ in range(options.rounds):
        changed = database.execute(CHANGE).rowcount
        database.execute("vacuum analyze orders")
        for name, rows in (("merge of 1% changed rows", changed), ("no change", 0)):
            seconds = peer("merge")
            run(f"{name}, deletes: keep", "keep", rows, seconds)
            run(f"{name}, deletes: remove", "mirror", rows, seconds)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, psycopg.connect(options.url, autocommit=True) as database:
        folder = Path(name)
        make_source(database, options.rows, folder)
        (folder / "tidemill.yaml").write_text(PROJECT.replace("URL", options.url))
        with serving(folder) as peak, peer_process(options.peer, options.url, folder) as peer:
            times = measure(options, database, folder, peer)
    for work, pairs in times.items():
        line = f"{work:45} {(ours := statistics.median(pair[0] for pair in pairs)):7.3f} s"
        if options.peer:
            line += f"   dlt {(theirs := statistics.median(pair[1] for pair in pairs)):7.3f} s   {theirs / ours:.2f}x"
        print(line)
    print(f"peak memory (PSS) of all processes together: {peak[0]} MB")


if __name__ == "__main__":
    main()
