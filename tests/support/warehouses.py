"""A project whose warehouse is each engine in turn."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from tidemill.warehouse.arrow import rows


@contextmanager
def interrupting(warehouse):
    """Again and again, since a cancel that falls between two statements is lost."""
    over = threading.Event()

    def interrupt():
        while not over.wait(0.5):
            warehouse.interrupt()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(interrupt)
        try:
            yield
        finally:
            over.set()


class Shop:
    def __init__(self, mill, connections, place="warehouse"):
        """`place` is the connection that it works on."""
        self.mill, self.connections, self.place = mill, connections, place
        self.on_postgres = "warehouse" in connections
        self.on_spark = connections.get(place, {}).get("kind") == "spark"
        self.define()

    def series(self, last, alias):
        """The numbers from 1, in a FROM clause."""
        return f"range(1, {last + 1}) {alias}" if self.on_spark else f"generate_series(1, {last}) {alias}"

    def cached(self, sql, checks=None, **cache):
        """A model whose SQL runs, and whose cache is kept, where it works."""
        return {"sql": sql, "connection": self.place, "cache": {"connection": self.place, **cache}, "checks": checks}

    def define(self, models=None, jobs=None, **workspace):
        """Unless told otherwise, the job `build` builds every cache."""
        if jobs is None and any("cache" in model or "checks" in model for model in (models or {}).values()):
            jobs = {"build": {"cache": "*.*"}}
        project = {"workspace": workspace, "connections": self.connections, "models": models, "jobs": jobs}
        self.mill.define(json.dumps(project))

    def open(self, connection=None):
        return closing(self.mill.workspace.warehouse(connection or self.place))

    def do(self, sql, connection=None):
        with self.open(connection) as warehouse:
            return warehouse.script(sql)

    def rows(self, sql, connection=None):
        with self.open(connection) as warehouse:
            return list(rows(warehouse.read(sql).read_all()))

    def kind(self, name, connection=None):
        with self.open(connection) as warehouse:
            return warehouse.objects().get(name)

    def build(self, model="sales.daily", **order):
        return self.mill.run("build", **order).results[model]
