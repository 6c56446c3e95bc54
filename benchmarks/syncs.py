"""Workloads that load a table into DuckDB. Each tool's table must match the source in the end."""

import os
from contextlib import contextmanager
from functools import partial

import psycopg
import sources
from sitting import Row

MERGE = {"mode": "merge", "key": "id", "cursor": "updated_at"}


class Syncs:
    """Tidemill with a job for each way to read the table, and dlt with the one source."""

    def __init__(self, sitting, connection, tables, source, address, check=sources.ORDERS_CHECK):
        self._sitting, self._source, self._check = sitting, (source, str(address)), check
        self._ours, self._dlt = sitting.tidemill(), None if sitting.alone else sitting.tool("dlt")
        self._jobs = {
            job: {"sync": {"from": "source", "schema": job, "tables": {"orders": how}}} for job, how in tables.items()
        }
        self._ours.define(connections={"source": connection}, jobs=self._jobs)

    @contextmanager
    def up(self):
        with self._ours.up(), (self._dlt or self._ours).running():
            self._peer = self._dlt and self._dlt.converse("dlt_app.py")
            yield self

    def round(self, rows, written):
        """`rows` has a row of the report for each of our jobs, or None to warm up."""
        for job, row in rows.items():
            os.sync()
            (seconds, count), megabytes = self._ours.weigh(partial(self._ours.run, job))
            assert count == written, f"Tidemill wrote {count} rows, not {written}"
            if row:
                self._sitting.record(row, "Tidemill", seconds, megabytes)
        if self._dlt:
            os.sync()
            seconds, megabytes = self._dlt.weigh(partial(self._peer, "run", *self._source))
            for row in filter(None, rows.values()):
                self._sitting.record(row, "dlt", seconds, megabytes)

    def check(self, expected):
        """Only at the end: the warehouse keeps what a query reads in memory, which would count against the next run."""
        found = {job: self._ours.ask(self._check.format(f'"{job}".orders')) for job in self._jobs}
        found |= {"dlt": self._peer("ask", self._check.format("raw.orders"))} if self._dlt else {}
        assert set(found.values()) == {expected}, f"The source has {expected}, but the loads have {found}"

    def full_loads(self, title, written, expected):
        with self.up():
            for row in [None, *[Row(title)] * self._sitting.rounds]:
                self.round({"full": row}, written)
            self.check(expected)


@contextmanager
def _orders(sitting):
    """Yields the database's URL, a connection to it, and the table's rows."""
    rows = max(sitting.size(2_000_000), 100)
    if not sitting.orders:
        sitting.orders = sitting.database()
    with psycopg.connect(sitting.orders, autocommit=True) as database:
        if not database.execute("select to_regclass('orders')").fetchone()[0]:
            sources.make_orders(database, rows)
        yield sitting.orders, database, rows


def _checksum(database):
    return database.execute(sources.ORDERS_CHECK.format("orders")).fetchone()[0]


def postgres(sitting):
    with _orders(sitting) as (url, database, rows):
        syncs = Syncs(sitting, {"kind": "postgres", "url": url}, {"full": {}}, "postgres", url)
        syncs.full_loads(f"PostgreSQL, {rows:,} rows, s", rows, _checksum(database))


def csv(sitting):
    with _orders(sitting) as (_, database, rows):
        sources.export_orders(database, path := sitting.folder() / "orders.csv")
        syncs = Syncs(sitting, {"kind": "files", "path": str(path.parent)}, {"full": {}}, "csv", path)
        syncs.full_loads(f"CSV, {rows:,} rows, s", rows, _checksum(database))


def merge(sitting):
    """dlt does not look for deleted rows. Tidemill does by default, so it runs both ways."""
    tables = {"keep": MERGE | {"deletes": "keep"}, "mirror": MERGE}
    ways = {"keep": "`deletes: keep`", "mirror": "finding deletes too (the default)"}
    with (
        _orders(sitting) as (url, database, rows),
        Syncs(sitting, {"kind": "postgres", "url": url}, tables, "merge", url).up() as syncs,
    ):
        syncs.round(dict.fromkeys(ways), rows)
        for _ in range(sitting.rounds):
            changed = sources.change_orders(database)
            for title, written in (("Merge of 1% changed rows", changed), ("No change", 0)):
                syncs.round({job: Row(f"{title}, {way}, s") for job, way in ways.items()}, written)
        syncs.check(_checksum(database))


def rest(sitting):
    pages, table = sitting.size(200), {"records": "data", "paginate": {"next_url": "next"}}
    with sources.records_api(pages) as (url, expected):
        syncs = Syncs(sitting, {"kind": "rest", "url": url}, {"full": table}, "rest", url, sources.RECORDS_CHECK)
        syncs.full_loads(f"REST, {pages * sources.PAGE:,} nested records, s", pages * sources.PAGE, expected)
