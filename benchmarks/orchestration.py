"""Workloads of Python steps that only note when they began. A tool is up only while it is measured."""

import json
import random
import shutil
import socket
import sqlite3
import time
from contextlib import closing, contextmanager

from ours import Tidemill
from peers import marks
from sitting import Row
from tools import PEERS, Tool, http

STEP = {"python": "marks:mark"}
CALLS = 7
SETTLE, WATCH = 5, 15


class Ours(Tidemill):
    period = 60

    def prepare(self, shape="chain", steps=1):
        shutil.copy(PEERS / "marks.py", self.folder)
        self._steps = steps
        needs = {n: {"needs": f"s{n - 1}"} for n in range(1, steps) if shape == "chain"}
        self.define(jobs={"job": {"steps": {f"s{n}": STEP | needs.get(n, {}) for n in range(steps)}}})
        return self

    def time_run(self):
        return marks.timed(self.folder / "marks", self._steps, lambda: self.trigger("job"))

    def schedule(self):
        self.define(jobs={"tick": {"cron": "* * * * *", "steps": {"s": STEP}}})


class Dbos(Tool):
    # Its cron has seconds, which spares the wait.
    period = 2

    def prepare(self, shape, steps, url=None):
        self.name, self._job = f"DBOS on {'PostgreSQL' if url else 'SQLite'}", (shape, steps)
        self.settings["DATABASE"] = url or f"sqlite:///{self.folder}/dbos.sqlite"
        with closing(sqlite3.connect(self.folder / "dbos.sqlite")) as database:
            database.execute("pragma journal_mode = wal")  # stays with the file; commits are still durable
        return self

    @contextmanager
    def up(self):
        with self.running():
            self._app = self.converse("dbos_app.py")
            self._app("launch")
            self._client = self.converse("dbos_client.py", weighed=False)
            yield

    def time_run(self):
        return self._client("run", *self._job)

    def schedule(self):
        self._app("schedule", f"*/{self.period} * * * * *")


class Dagster(Tool):
    def prepare(self):
        self._web, self._code = _free_port(), _free_port()
        self.settings["DAGSTER_HOME"] = str(self.folder)
        code = {"grpc_server": {"host": "127.0.0.1", "port": self._code, "location_name": "bench"}}
        (self.folder / "workspace.yaml").write_text(json.dumps({"load_from": [code]}))
        (self.folder / "dagster.yaml").write_text(json.dumps({"telemetry": {"enabled": False}}))
        self.call("dagster", "instance", "info")  # makes its tables
        return self

    @contextmanager
    def up(self):
        with self.running():
            self.start("dagster", "api", "grpc", "-h", "127.0.0.1", "-p", self._code, "-m", "dagster_app")
            self.until(lambda: socket.create_connection(("127.0.0.1", self._code)).close() is None)
            self.start("dagster-webserver", "-h", "127.0.0.1", "-p", self._web, "-w", "workspace.yaml")
            self.start("dagster-daemon", "run", "-w", "workspace.yaml")
            self.until(lambda: http(f"http://127.0.0.1:{self._web}"))
            yield


class Prefect(Tool):
    def prepare(self, url):
        self._port = _free_port()
        self._api = self.settings["PREFECT_API_URL"] = f"http://127.0.0.1:{self._port}/api"
        self.settings["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = url.replace("://", "+asyncpg://", 1)
        self.call("prefect", "server", "database", "upgrade", "-y")
        return self

    @contextmanager
    def up(self):
        with self.running():
            self.start("prefect", "server", "start", "--host", "127.0.0.1", "--port", self._port, "--analytics-off")
            self.until(lambda: http(f"{self._api}/health"), 0.1)
            self.start("python", shutil.copy(PEERS / "prefect_app.py", self.folder))
            self._deployment = self.until(lambda: http(f"{self._api}/deployments/name/one/bench"), 0.1)["id"]
            yield

    def time_run(self):
        def trigger():
            asked = {"state": {"type": "SCHEDULED"}}
            run = http(f"{self._api}/deployments/{self._deployment}/create_flow_run", asked)["id"]
            return lambda: http(f"{self._api}/flow_runs/{run}")["state_type"] == "COMPLETED"

        return marks.timed(self.folder / "marks", 1, trigger)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _runners(sitting, shape, steps):
    """Which of its two stores suits DBOS depends on the work, so both are tried."""
    stores = [] if sitting.alone else [None, sitting.database()]
    peers = [sitting.tool("DBOS", Dbos).prepare(shape, steps, url) for url in stores]
    return [sitting.tidemill(Ours).prepare(shape, steps), *peers]


def _compare_runs(sitting, row, shape, steps, figure, runs=3):
    tools = _runners(sitting, shape, steps)
    for _ in range(sitting.rounds):
        for tool in tools:
            with tool.up():
                tool.time_run()
                for _ in range(1 if sitting.tiny else runs):
                    time.sleep(random.uniform(0.2, 0.3))  # out of step with any polling
                    sitting.record(row, tool.name, figure(*tool.time_run()), tool.megabytes())


def chain(sitting):
    steps = sitting.size(1000)
    row = Row(f"A chain of {steps:,} steps, ms a step")
    _compare_runs(sitting, row, "chain", steps, lambda _, first, last, __: (last - first) / (steps - 1) * 1000, runs=1)


def fan(sitting):
    steps = sitting.size(200)
    row = Row(f"A fan-out of {steps:,}, steps a second", more_is_better=True)
    _compare_runs(sitting, row, "fan", steps, lambda asked, _, __, done: steps / (done - asked))


def latency(sitting):
    row = Row("API call to first step, ms")
    _compare_runs(sitting, row, "chain", 1, lambda asked, first, *_: (first - asked) * 1000, runs=CALLS)


def _lateness(tool, count):
    """Of the next steps to begin, in seconds."""
    (path := tool.folder / "marks").write_bytes(b"")
    for seen in range(count):
        tool.until(lambda seen=seen: path.stat().st_size > 8 * seen, 0.3)
    return [mark % tool.period for mark in marks.read(path)[:count]]


def wait_for_room(seconds):
    """So that a new schedule is in place well before its first slot."""
    if (left := -time.time() % 60) < seconds:
        time.sleep(left)


def cron(sitting):
    ours, *peers = _runners(sitting, "chain", 1)
    for tool in (*peers, ours):
        with tool.up():
            tool.time_run()
            if tool is ours:
                wait_for_room(5)
            tool.schedule()
            if tool is not ours:
                _lateness(tool, 1)  # it notices a new schedule only at its next poll
            for late in _lateness(tool, sitting.rounds):
                sitting.record(Row("A cron slot to its first step, ms"), tool.name, late * 1000, tool.megabytes())


def start(sitting):
    peers = [] if sitting.alone else [sitting.tool("Dagster", Dagster).prepare()]
    tools = [sitting.tidemill(Ours).prepare(), *peers]
    for number in range(sitting.rounds + 1):
        for tool in tools:
            began = time.monotonic()
            with tool.up():
                if number:
                    sitting.record(Row("Start to first page, s"), tool.name, time.monotonic() - began, tool.megabytes())


def idle(sitting):
    """After one run. Prefect's database server is not counted."""
    peers = [] if sitting.alone else [sitting.tool("Prefect", Prefect).prepare(sitting.database())]
    settle, watch = (0.1, 0.1) if sitting.tiny else (SETTLE, WATCH)
    for tool in (sitting.tidemill(Ours).prepare(), *peers):
        with tool.up():
            tool.time_run()
            time.sleep(settle)
            before = tool.cpu_seconds()
            for _ in range(sitting.rounds):
                time.sleep(watch / sitting.rounds)
                sitting.record(Row("Idle memory, MB"), tool.name, megabytes := tool.megabytes(), megabytes)
            share = (tool.cpu_seconds() - before) / watch * 100
            sitting.record(Row("Idle CPU, % of a core"), tool.name, share, megabytes)
