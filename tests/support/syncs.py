"""A source database and a sync of its table `t`."""

import json
import sqlite3
import uuid
from contextlib import closing

import psycopg

from tests.support import mariadb


class Syncing:
    def __init__(self, mill, definition, session, connections=None):
        self.mill, self.session = mill, session
        self.connections = {"db": definition, "out": {"kind": "files", "path": "out"}, **(connections or {})}
        self.project, self.options = {}, {}

    def do(self, *statements):
        for statement in statements:
            self.session.cursor().execute(statement)

    def define(self, **table):
        job = {"sync": {"from": "db", "tables": {"t": table}, **self.options}}
        self.mill.define(json.dumps({"connections": self.connections, "jobs": {"job": job}, **self.project}))
        self.step = self.mill.project.steps["job"]["t.fetch"]

    def run(self, **order):
        return self.mill.run("job", **order)

    def refetch(self, ran):
        outputs = {name: result.output for name, result in ran.results.items()}
        return self.run(trigger="refetch", arguments={"refetch": outputs})

    def rows(self, columns="*", order="1"):
        return [tuple(row.values()) for row in self.mill.sql(f"select {columns} from raw.t order by {order}")]


def sqlite_source(mill, connections=None):
    with closing(sqlite3.connect(mill.folder / "source.db", isolation_level=None)) as session:
        session.execute("pragma synchronous = off")
        yield Syncing(mill, {"kind": "sqlite", "path": "source.db"}, session, connections)


def postgres_source(mill, url):
    with psycopg.connect(url, autocommit=True) as session:
        yield Syncing(mill, {"kind": "postgres", "url": url}, session)


def mysql_source(mill, port):
    name = f"test_{uuid.uuid4().hex}"
    with mariadb.connect(port) as session:
        session.query(f"create database {name}")
        session.select_db(name)
        yield Syncing(mill, {"kind": "mysql", "url": f"mysql://root@127.0.0.1:{port}/{name}"}, session)
