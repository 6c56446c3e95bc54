"""Extracts, refetches, cursors and sources, through the command."""

import sqlite3
from contextlib import closing

import pyarrow.parquet as pq
import pytest

from tests.support.programs import until


@pytest.fixture
def source(project):
    def change(script):
        with closing(sqlite3.connect(project.folder / "shop.db")) as db:
            db.executescript(script)

    change("""
        create table orders (id integer primary key, day date, note text);
        insert into orders values (1, '2027-01-01', '=one'), (2, '2027-01-02', 'two'), (3, '2027-01-02', 'three');
    """)
    return change


def define(project, table, more=""):
    project.define(f"""
        connections: {{shop: {{kind: sqlite, path: shop.db}}}}
        jobs:
          shop: {{sync: {{from: shop, tables: {{orders: {table}}}, {more}}}}}
    """)


def notes(project):
    return [row["note"] for row in project.json("sql", "select note from raw.orders order by id")]


def kept(project):
    return sorted(int(path.parents[2].name) for path in project.folder.glob(".tidemill/jobs/*/runs/*/extracts/*/*"))


def test_a_day_fetched_again_is_overwritten_and_can_still_be_read(project, source):
    define(project, "{mode: by_day, day: day}")
    first = project.json("run", "shop")["id"]
    source("update orders set note = 'new' where id = 3")
    second = project.json("run", "shop")["id"]
    one, two = project.json("extracts", first)
    assert [(e["day"], e["overwritten_by"]) for e in (one, two)] == [("2027-01-01", None), ("2027-01-02", second)]
    assert project.json("extract", "preview", two["id"], "--offset", 1) == [
        {"id": 3, "day": "2027-01-02", "note": "three"}
    ]
    for name in ("one.csv", "one.parquet"):
        project("extract", "download", one["id"], project.folder / name)
    assert project.read("one.csv") == '\ufeff"id","day","note"\n1,2027-01-01,"\'=one"\n'
    assert pq.read_table(project.folder / "one.parquet")["note"].to_pylist() == ["=one"]


def test_a_refetch_replaces_rows_only_when_it_succeeds(project, source):
    define(project, "{mode: append, cursor: id}", "retention: {fetches: 1}")
    first = project.json("run", "shop")["id"]
    source("update orders set note = 'new' where id = 2; alter table orders rename to away")
    failed = project.json("refetch", first, status=1)["id"]
    assert ([run["id"] for run in project.json("runs")], notes(project)) == ([failed], ["=one", "two", "three"])
    assert f"Run {failed} has taken" in project("refetch", first, status=2).stderr

    source("alter table away rename to orders; insert into orders values (4, '2027-01-03', 'four')")
    later = project.json("run", "shop")["id"]
    assert kept(project) == [first, later]
    again = project.json("refetch", failed)
    assert (again["trigger"], notes(project)) == ("refetch", ["=one", "new", "three", "four"])
    assert kept(project) == [again["id"]]


def test_a_failed_backfill_is_refetched_over_its_own_range(project, source):
    project.define("""
        connections: {shop: {kind: sqlite, path: shop.db}}
        jobs: {shop: {cron: "0 0 * * *", sync: {from: shop, tables: {orders: {table: old, mode: by_day, day: day}}}}}
    """)
    project("backfill", "shop", "--from", "2020-01-02", "--to", "2020-01-02", status=1)
    source("create table old (day date); insert into old values ('2020-01-01'), ('2020-01-05')")
    assert [extract["day"] for extract in project.json("refetch", 1)["extracts"]] == ["2020-01-01"]


def test_extracts_expire_while_up_runs(project, source):
    define(project, "{}", "to: [], retention: {fetches: 2}")
    project.up()
    runs = [project.run("shop")["id"] for _ in range(3)]
    until(lambda: kept(project) == runs[1:] and not project.get(f"/runs/{runs[0]}/extracts"))  # files go first
    assert [[e["overwritten_by"] for e in project.get(f"/runs/{run}/extracts")] for run in runs] == [
        [],
        [runs[2]],
        [None],
    ]


def test_cursors_and_deletes(project, source):
    define(project, "{mode: merge, key: id, cursor: id}")
    project("run", "shop")
    source("delete from orders where id = 1; update orders set note = 'new' where id = 2")
    assert [(run := project.json("run", "shop"))["rows"], run["deleted"]] == [0, 1]
    assert "deleted 1 row" in project("show", run["id"]).stdout
    assert [(each["table"], each["cursor"]) for each in project.json("cursor", "show", "shop")] == [("orders", "3")]
    assert "Did you mean 'orders'" in project("cursor", "set", "shop", "order", 2, status=2).stderr
    project("cursor", "set", "shop", "orders", 2)
    assert project.json("run", "shop")["rows"] == 1
    project("cursor", "reset", "shop", "orders", "--rebuild")
    assert project.json("run", "shop")["rows"] == 2


def test_a_source_can_be_looked_at_before_any_run(project, source):
    define(project, "{}")
    assert "SQLite" in project("connection", "test", "shop").stdout
    assert project.json("connection", "tables", "shop") == ["orders"]
    assert list(project.json("connection", "columns", "shop", "orders")) == ["id", "day", "note"]
    preview = ("connection", "preview", "shop", "orders", "--options")
    assert project.json(*preview, "{columns: id}", "--limit", 2) == [{"id": 1}, {"id": 2}]
    assert "Did you mean 'columns'" in project(*preview, "{colums: id}", status=2).stderr


def test_what_a_connection_lists_can_be_looked_at(project):
    project.write("data/in/Sales 1.csv", "day,amount,zip\n2027-01-01,1.50,01067\n")
    project.define("connections: {drop: {kind: files, path: data}}")
    (file,) = project.json("connection", "tables", "drop")
    assert project.json("connection", "columns", "drop", file) == {
        "day": "date",
        "amount": "decimal(18, 2)",
        "zip": "text",
    }
    project("sql", "create table one as select 1 as n")
    (table,) = project.json("connection", "tables", "warehouse")
    assert project.json("connection", "columns", "warehouse", table) == {"n": "INTEGER"}
