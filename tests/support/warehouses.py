"""A project whose warehouse is each engine in turn."""

import json
from contextlib import closing

from tidemill.warehouse.arrow import rows


class Shop:
    def __init__(self, mill, connections):
        self.mill, self.connections = mill, connections
        self.on_postgres = "warehouse" in connections
        self.define()

    def define(self, models=None, jobs=None, **workspace):
        """Unless told otherwise, the job `build` builds every cache."""
        if jobs is None and any("cache" in model or "checks" in model for model in (models or {}).values()):
            jobs = {"build": {"cache": "*.*"}}
        project = {"workspace": workspace, "connections": self.connections, "models": models, "jobs": jobs}
        self.mill.define(json.dumps(project))

    def open(self, connection="warehouse"):
        return closing(self.mill.workspace.warehouse(connection))

    def do(self, sql, connection="warehouse"):
        with self.open(connection) as warehouse:
            return warehouse.script(sql)

    def rows(self, sql, connection="warehouse"):
        with self.open(connection) as warehouse:
            return list(rows(warehouse.read(sql).read_all()))

    def kind(self, name, connection="warehouse"):
        with self.open(connection) as warehouse:
            return warehouse.objects().get(name)

    def build(self, model="sales.daily", **order):
        return self.mill.run("build", **order).results[model]
