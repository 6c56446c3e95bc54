"""Makes the fixture of a format version: `python -m tests.support.freeze NUMBER`. A released one is never remade."""

import json
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.project import PASSWORD, Project

FORMATS = Path(__file__).parents[1] / "store" / "formats"
PROJECT = """
workspace: {timezone: Europe/Berlin}
connections:
  drop: {kind: files, path: drop}
  outbox: {kind: files, path: reports}
  ads: {kind: rest, url: "http://127.0.0.1:1", auth: {bearer: a-secret-to-keep}}
models:
  sales.daily: {sql: "select day, sum(amount) as revenue from raw.orders group by day", cache: {partition: day}}
jobs:
  load:
    sync: {from: drop, tables: {orders: {path: "orders*.csv", mode: merge, key: id}}, retention: {fetches: 100}}
  marts: {after: load, cache: [sales.daily]}
  find: {after: load, index: {query: "select id, product from raw.orders", key: id, text: [product]}}
  weekly:
    cron: "0 8 * * mon"
    deliver: {query: "select * from sales.daily order by day", to: [{via: outbox, path: weekly.csv}]}
  flaky:
    steps:
      first: {shell: echo once}
      second: {shell: "echo looking; test -e mended", needs: first}
"""
# What they print is kept beside the state. Later versions may add to it, but not change it.
QUESTIONS = [
    ["runs"],
    ["show", "1"],
    ["extracts", "1"],
    ["extract", "preview", "1"],
    ["cursor", "show", "load"],
    ["sql", "select * from raw.orders order by id"],
    ["sql", "select * from sales.daily order by day"],
    ["search", "find", "tea"],
    ["user", "list"],
]


def freeze(project, number):
    project.define(PROJECT)
    project.write("drop/orders.csv", "id,day,product,amount\n1,2027-01-04,Green tea,12.50\n2,2027-01-05,Café,20.00\n")
    project("run", "load")
    project("run", "weekly")
    project("run", "flaky", status=1)
    project("pause", "weekly")
    project("user", "add", "owner@example.com", "--role", "owner", "--password-stdin", stdin=f"{PASSWORD}\n")
    project.write("answers.json", json.dumps([[each, project.json(*each)] for each in QUESTIONS], indent=1))
    project.close()

    def anonymous(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return None if entry.name.endswith("reserve") else entry

    with tarfile.open(FORMATS / f"{number}.tar.xz", "x:xz", format=tarfile.PAX_FORMAT) as archive:
        archive.add(project.folder, ".", filter=anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(Project(Path(folder))) as made:
        freeze(made, int(sys.argv[1]))
