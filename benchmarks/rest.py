"""Times a sync of 200,000 nested records from a REST API on loopback, from the run's start to its end.

usage: python benchmarks/rest.py [--pages N] [--peer PYTHON]

PYTHON has `dlt[duckdb,parquet]` installed. It loads the same pages by dlt's fastest way, in turn with each run.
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
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SIZE, ROUNDS = 1000, 5
TIDEMILL = Path(sys.executable).with_name("tidemill")
PROJECT = """
connections: {api: {kind: rest, url: "URL"}}
jobs: {orders: {sync: {from: api, tables: {orders: {records: data, paginate: {next_url: next}}}}}}
"""
PEER = """
import sys, tempfile, time, dlt, duckdb, pyarrow
from dlt.sources.helpers.rest_client import RESTClient
from dlt.sources.helpers.rest_client.paginators import JSONLinkPaginator
with tempfile.TemporaryDirectory() as folder:
    start = time.perf_counter()
    with duckdb.connect(f"{folder}/peer.duckdb", config={"autoinstall_known_extensions": False}) as database:
        pages = RESTClient(sys.argv[1], paginator=JSONLinkPaginator("next"), data_selector="data").paginate("orders")
        tables = dlt.resource((pyarrow.Table.from_pylist(list(page)) for page in pages), name="orders")
        pipeline = dlt.pipeline("rest", folder, destination=dlt.destinations.duckdb(database), dataset_name="raw")
        pipeline.run(tables, loader_file_format="parquet")
    print(time.perf_counter() - start)
"""


def record(number):
    mixed = number * 2654435761 % 2**32
    return {
        "id": number,
        "status": ["new", "paid", "shipped"][mixed % 3],
        "amount": mixed % 999999 / 100,
        "updated_at": f"2024-{1 + mixed % 12:02}-{1 + mixed % 28:02}T{mixed % 24:02}:{mixed % 60:02}:00Z",
        "is_gift": mixed % 5 == 0,
        "note": None if mixed % 4 else f"ref {mixed:x}",
        "customer": {
            "id": mixed % 25000,
            "email": f"user{mixed % 25000}@example.com",
            "address": {"city": f"City {mixed % 500}", "zip": f"{mixed % 99999:05}"},
        },
        "items": [
            {"sku": f"SKU-{(mixed + line) % 5000}", "qty": 1 + line, "price": (mixed + line) % 9999 / 100}
            for line in range(1 + mixed // 7 % 3)
        ],
    }


def serve(pages):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            body = bodies[int(self.path.partition("page=")[2] or 0)]
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    url = f"http://127.0.0.1:{server.server_port}"
    links = [f"{url}/orders?page={page}" for page in range(1, pages)] + [None]
    bodies = [
        json.dumps({"data": [record(page * SIZE + index) for index in range(SIZE)], "next": link}).encode()
        for page, link in enumerate(links)
    ]
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return url


def ours(folder, rows):
    run = json.loads(subprocess.check_output([TIDEMILL, "-C", folder, "run", "orders", "--json"]))
    assert run["rows"] == rows, run
    return (datetime.fromisoformat(run["ended"]) - datetime.fromisoformat(run["started"])).total_seconds()


def peer(python, url):
    env = os.environ | {"RUNTIME__DLTHUB_TELEMETRY": "false", "DATA_WRITER__BUFFER_MAX_ITEMS": "100000"}
    return float(subprocess.check_output([python, "-c", PEER, url], env=env))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=200)
    parser.add_argument("--peer")
    given = parser.parse_args()
    url, times = serve(given.pages), {"tidemill": [], "dlt": []}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tidemill.yaml").write_text(PROJECT.replace("URL", url))
        with subprocess.Popen([TIDEMILL, "-C", folder, "up", "--port", str(port)], stdout=subprocess.PIPE) as up:
            try:
                up.stdout.readline()
                ours(folder, given.pages * SIZE)  # starts the workers and the warehouse
                for _ in range(ROUNDS):
                    times["tidemill"].append(ours(folder, given.pages * SIZE))
                    times["dlt"] += [peer(given.peer, url)] if given.peer else []
            finally:
                up.terminate()
    medians = {name: round(statistics.median(seconds), 2) for name, seconds in times.items() if seconds}
    ratio = {"ratio": round(medians["dlt"] / medians["tidemill"], 2)} if given.peer else {}
    print(json.dumps({"records": given.pages * SIZE, "median_seconds": medians} | ratio))


if __name__ == "__main__":
    main()
