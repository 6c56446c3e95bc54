"""Kills the scheduler, a worker or the DuckDB server at random moments under load, then checks what is left."""

import random
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import psutil

from tests.support.programs import until

PROJECT = """
connections: {source: {kind: sqlite, path: source.db}}
models:
  m.total: {sql: "select count(*) as n, sum(amount) as amount from raw.orders", cache: {}}
jobs:
  load:
    suspend_after: 0
    sync:
      from: source
      tables:
        orders: {mode: merge, key: id, cursor: version}
        events: {table: orders, mode: append, cursor: id, columns: [id]}
  marts: {after: load, suspend_after: 0, cache: [m.total]}
  work:
    suspend_after: 0
    steps:
      a: {python: "tasks:nap"}
      b: {shell: "sleep 0.3 & sleep 0.2", needs: a}
      c: {python: "tasks:nap", needs: a, retries: 1}
  tick:
    cron: "* * * * *"
    catch_up: all
    suspend_after: 0
    steps: {it: {shell: "echo $TIDEMILL_SLOT >> slots"}}
"""
VICTIMS = ("scheduler", "worker", "warehouse")


class Chaos:
    def __init__(self, project, seed):
        self.project, self.random, self.version = project, random.Random(seed), 0

    def run(self, rounds):
        project = self.project
        project.define(PROJECT)
        project.write("tasks.py", "import time\ndef nap(): time.sleep(0.1)")
        self.source("create table orders (id integer primary key, amount integer, version integer)")
        project("apply")
        # As if it had been down, so that slots are being run whenever a kill comes.
        began = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=min(rounds * 60, 900))
        project.state("update store_job set slots_after = ?", f"{began:%F %T}")
        project.up()
        kills = Counter()
        for number in range(rounds):
            self.load()
            time.sleep(self.random.uniform(0, 0.8))
            kills[victim := VICTIMS[number % 3]] += 1
            self.kill(victim)
        self.check(began)
        print(f"Kills: {dict(kills)}. Runs: {dict(project.state('select status, count(*) from store_run group by 1'))}")

    def source(self, sql):
        with closing(sqlite3.connect(self.project.folder / "source.db", timeout=30)) as db, db:
            return db.execute(sql).fetchall()

    def load(self):
        self.version += 1
        series = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 2000)"
        self.source(f"{series} insert into orders (amount, version) select i, {self.version} from n")
        self.source(f"update orders set amount = amount + 1, version = {self.version} where id % 50 = 0")
        for job in ("load", "work"):
            self.project.trigger(job)

    def kill(self, victim):
        project = self.project
        if victim == "scheduler":
            project.down(signal.SIGKILL)
            until(lambda: not any(map(self.project.processes, ("tidemill.engine.nursery", "sleep"))), seconds=10)
            project.up()
        else:
            name = "tidemill.engine.nursery" if victim == "worker" else "tidemill.warehouse.server"
            with suppress(psutil.NoSuchProcess):
                self.random.choice(until(lambda: self.project.processes(name))).kill()

    def check(self, began):
        project = self.project
        until(lambda: not project.state("select 1 from store_run where ended is null"), seconds=180)
        assert project.run("load")["error"] is None
        until(lambda: project.get("/runs", job="marts", limit=1)[0]["ended"])
        [(count, amount)] = self.source("select count(*), sum(amount) from orders")
        assert project.post("/sql", json={"sql": "from m.total"}) == [{"n": count, "amount": amount}]
        events = "select count(*) as n, count(distinct id) as ids from raw.events"
        assert project.post("/sql", json={"sql": events}) == [{"n": count, "ids": count}]
        assert project.down() == 0
        assert project.processes() == []
        assert "Traceback" not in project.log

        assert project.state("select * from store_step where status in ('running', 'preparing')") == []
        assert project.state("select distinct cause from store_run where cause is not null") in ([], [("interrupted",)])
        ran = project.read("slots").split()
        assert len(ran) == len(set(ran))
        runs = project.state("select slot, status from store_run where slot is not null order by slot")
        expected = [f"{began + timedelta(minutes=minute + 1):%F %T}" for minute in range(len(runs))]
        assert [slot for slot, _ in runs] == expected
        assert {f"{slot.replace(' ', 'T')}+00:00" for slot, status in runs if status == "succeeded"} <= set(ran)
