"""Breaks each part of a cluster in turn under steady load, then checks what is left."""

import random
import signal
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx
import psycopg

from tests.support.cluster import WAREHOUSE
from tests.support.programs import new_database, until

PROJECT = f"""
connections:
  {WAREHOUSE}
  source: {{kind: postgres, url: "${{SOURCE_URL}}"}}
  mail: {{kind: smtp, url: "${{MAIL_URL}}", sender: mill@example.com}}
models:
  m.total: {{sql: "select count(*) as n, sum(amount) as amount from raw.orders", cache: {{}}}}
jobs:
  load:
    suspend_after: 0
    sync:
      from: source
      tables:
        orders: {{mode: merge, key: id, cursor: version}}
        events: {{mode: append, cursor: id}}
  marts: {{after: load, suspend_after: 0, cache: [m.total]}}
  find: {{after: load, suspend_after: 0, index: {{query: "select id, note from raw.events", key: id, text: [note]}}}}
  report:
    suspend_after: 0
    deliver:
      query: select $slot as slot
      format: csv
      to: [{{via: mail, address: ada@example.com}}, {{via: mail, address: bo@example.com}}]
  tick:
    cron: "* * * * *"
    catch_up: all
    suspend_after: 0
    steps: {{it: {{shell: "echo $TIDEMILL_SLOT >> ../slots; sleep 0.2"}}}}
"""
# How a step may fail when its worker or a database goes away. Anything else is a fault.
EXCUSED = {"interrupted", "unreachable", "outcome_unknown"}


class ClusterChaos:
    def __init__(self, cluster, inbox, seed):
        self.cluster, self.inbox, self.random = cluster, inbox, random.Random(seed)
        self.source = new_database(cluster.postgres.url)
        cluster.environment |= {"SOURCE_URL": self.source, "MAIL_URL": inbox.url}
        cluster.write("tidemill.yaml", PROJECT)
        self.servers = [cluster.host("server1"), cluster.host("server2")]
        self.workers = [cluster.host("worker1"), cluster.host("worker2")]
        self.takeovers, self.calm = [], threading.Event()

    def run(self, rounds):
        cluster = self.cluster
        cluster.query(self.source, "create table orders (id serial primary key, amount int, version int)")
        cluster.query(self.source, "create table events (id serial primary key, note text)")
        self.servers[0]("apply")
        # As if it had been down, so that slots are being run whenever a fault comes.
        began = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=min(rounds * 60, 900))
        cluster.state("update store_job set slots_after = ?", began)
        for server, worker in zip(self.servers, self.workers, strict=True):
            server.up()
            worker.work(slots=3)
        self.token = self.servers[0].user().headers["Authorization"]
        (load := threading.Thread(target=self.keep_loading)).start()
        try:
            until(lambda: cluster.state("select 1 from store_job where name = 'marts' and succeeded is not null"), 120)
            faults = [self.kill_leader, self.freeze_leader, self.kill_worker, self.restart_redis, self.restart_postgres]
            for _ in range(rounds):
                for fault in self.random.sample(faults, len(faults)):
                    time.sleep(self.random.uniform(0, 1))
                    fault()
        finally:
            self.calm.set()
            load.join()
        self.check(began)
        runs = dict(cluster.state("select status, count(*) from store_run group by 1"))
        print(f"Faults: {rounds * 5}. Runs: {runs}. Mails: {len(self.inbox.messages)}.")
        print(f"Slowest takeover: {max(self.takeovers):.1f} s.")

    def keep_loading(self):
        version = 0
        while not self.calm.wait(0.5):
            version += 1
            with suppress(psycopg.OperationalError):
                self.cluster.query(
                    self.source,
                    f"insert into orders (amount, version) select i, {version} from generate_series(1, 50) i;"
                    f"update orders set amount = amount + 1, version = {version} where id % 50 = {version % 50};"
                    f"delete from orders where id = {version * 7};"
                    f"insert into events (note) select 'wave{version}' from generate_series(1, 5)",
                )
            for job in self.at_rest():
                address = f"{self.random.choice(self.servers).url}/api/v1/workspaces/main/jobs/{job}/runs"
                with suppress(httpx.TransportError):
                    httpx.post(address, headers={"Authorization": self.token}, timeout=1, trust_env=False)

    def at_rest(self):
        """A job that is never idle would keep its followers waiting."""
        with suppress(psycopg.OperationalError):
            busy = self.cluster.state(
                "select name from store_job j join store_run r on r.job_id = j.id and ended is null"
            )
            return [job for job in ("load", "report") if (job,) not in busy]
        return []

    def await_other_leader(self, than):
        began = time.monotonic()
        until(lambda: self.cluster.leader() not in (None, than))
        self.takeovers.append(time.monotonic() - began)

    def kill_leader(self):
        (leader := until(self.cluster.leader)).down(signal.SIGKILL)
        self.await_other_leader(leader)
        assert "met a fault" not in leader.log, leader.log
        leader.up()

    def freeze_leader(self):
        with (leader := until(self.cluster.leader)).frozen():
            self.await_other_leader(leader)

    def kill_worker(self):
        """While it is in a transfer, which a lock holds there."""
        with psycopg.connect(self.cluster.warehouse) as warehouse:
            warehouse.execute("lock table raw.events in share mode")
            waiting = "select 1 from pg_locks where not granted and relation = 'raw.events'::regclass"
            until(lambda: warehouse.execute(waiting).fetchall(), 120)
            holder = """select folder from store_claim c join store_host h on h.id = c.host
                where "order"::json->>'step' = 'events.transfer'"""
            [(folder,)] = self.cluster.state(holder)
            [worker] = [worker for worker in self.workers if str(worker.folder) == folder]
            worker.signal_all(signal.SIGKILL)
        worker.server.wait()
        worker.work(slots=3)

    def restart_redis(self):
        self.restart(self.cluster.redis)

    def restart_postgres(self):
        self.restart(self.cluster.postgres)

    def restart(self, program):
        program.stop()
        time.sleep(self.random.uniform(0.5, 2))
        program.start()

    def settle(self):
        until(lambda: not self.cluster.state("select 1 from store_run where ended is null"), seconds=300)

    def check(self, began):
        cluster, server = self.cluster, self.servers[0]
        self.settle()
        assert server.run("load")["error"] is None
        self.settle()
        for table in ("orders", "events"):
            wanted = cluster.query(self.source, f"select * from {table} order by id")
            assert cluster.query(cluster.warehouse, f"select * from raw.{table} order by id") == wanted
        total = cluster.query(self.source, "select count(*), sum(amount) from orders")
        assert cluster.query(cluster.warehouse, "select * from m.total") == total
        assert len(server.json("search", "find", wanted[-1][1])) == 5

        for host in (*self.workers, *self.servers):
            assert host.down() == 0, host.log
            assert host.processes() == []
            assert "met a fault" not in host.log, host.log
        failures = cluster.state("select cause, error from store_step where cause is not null")
        assert [failure for failure in failures if failure[0] not in EXCUSED] == []
        repeated = (
            "select 1 from store_step where name = 'events.transfer' and attempts::text like '%%stopped answering%%'"
        )
        assert cluster.state(repeated)
        self.check_slots(began)
        self.check_reports()

    def check_slots(self, began):
        ran = (self.cluster.folder / "slots").read_text().split()
        assert len(ran) == len(set(ran))
        runs = self.cluster.state("select slot, status from store_run where slot is not null order by slot")
        expected = [f"{began + timedelta(minutes=minute + 1):%F %T}" for minute in range(len(runs))]
        assert [slot for slot, _ in runs] == expected
        assert expected[-1] >= f"{datetime.now(UTC) - timedelta(minutes=2):%F %T}"
        assert {f"{slot.replace(' ', 'T')}+00:00" for slot, status in runs if status == "succeeded"} <= set(ran)

    def check_reports(self):
        got = Counter((mail["To"], next(mail.iter_attachments()).get_content()) for mail in self.inbox.messages)
        assert set(got.values()) == {1}
        sends = (
            "select count(*) from store_step s join store_run r on r.id = s.run_id join store_job j on j.id = r.job_id"
        )
        [(sent,)] = self.cluster.state(f"{sends} where j.name = 'report' and s.position > 0 and s.status = 'succeeded'")
        assert 0 < sent <= len(got)
