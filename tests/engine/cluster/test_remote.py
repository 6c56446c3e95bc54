import signal
import time
from contextlib import closing

import psycopg
import pytest
import redis

from tests.support.cluster import WAREHOUSE, Cluster
from tests.support.programs import until
from tests.support.project import is_alive, step
from tidemill.engine.cluster.broker import Publisher
from tidemill.store.postgres.base import WRITE_LOCK
from tidemill.warehouse.records import RECORDS

PROJECT = f"""
connections:
  {WAREHOUSE}
jobs:
  where:
    steps:
      plain: {{shell: "echo $PWD"}}
      special: {{python: "tasks:where", queue: gpu}}
  count: {{steps: {{it: {{shell: "echo once >> count; sleep 0.5"}}}}}}
  slow: {{steps: {{it: {{shell: "echo first words; echo $$ > pid; until test -e go; do sleep 0.1; done"}}}}}}
  limited: {{steps: {{it: {{shell: "echo $$ > pid; exec sleep 300", timeout: 4s}}}}}}
  query: {{steps: {{it: {{sql: "select 1"}}}}}}
"""


def deploy(cluster):
    cluster.write("tidemill.yaml", PROJECT)
    cluster.write("tasks.py", "import os\ndef where(): print(os.getcwd())")
    return cluster.host("server").up(), cluster.host("worker").work()


@pytest.fixture(scope="module")
def pair(tmp_path_factory, running_services):
    with Cluster(tmp_path_factory.mktemp("cluster"), *running_services) as cluster:
        yield cluster, *deploy(cluster)


def start_slow(server, worker, job="slow"):
    for name in ("pid", "go"):
        (worker.folder / name).unlink(missing_ok=True)
    run = server.trigger(job)
    return run, until(lambda: worker.read("pid"))


def test_a_named_queue_waits_for_its_worker_and_holds_up_nothing_else(pair):
    cluster, server, worker = pair
    run = server.trigger("where")
    waiting = until(lambda: step(found := server.get(f"/runs/{run}"), "plain")["status"] == "succeeded" and found)
    assert step(waiting, "special")["reason"] == "No worker serves the queue gpu"
    assert server.run("query")["status"] == "succeeded"
    gpu = cluster.host("gpu").work("--queue", "gpu")
    assert server.ended(run)["status"] == "succeeded"
    logs = server("logs", run).stdout
    assert str(worker.folder) in logs
    assert str(gpu.folder) in logs
    assert gpu.down() == 0
    assert gpu.processes() == []


def test_hosts_with_different_folders_keep_one_list_of_models_in_the_warehouse(pair):
    cluster, server, _ = pair
    assert server.run("query")["status"] == "succeeded"
    server.post("/sql", json={"sql": "select 1"})
    rows = cluster.query(cluster.warehouse, f"select t::text from {RECORDS.sql} t")
    assert sum("revision of" in row for (row,) in rows) == 1


def test_a_log_is_live_on_another_host_and_a_cancel_reaches_the_step(pair):
    _, server, worker = pair
    run, pid = start_slow(server, worker)
    until(lambda: "first words" in server("logs", run).stdout)
    assert server.get(f"/runs/{run}")["steps"][0]["status"] == "running"
    server.post(f"/runs/{run}/cancel")
    assert server.ended(run)["status"] == "cancelled"
    assert not is_alive(pid)


def test_a_time_limit_reaches_the_step(pair):
    _, server, worker = pair
    run, pid = start_slow(server, worker, "limited")
    assert server.ended(run)["cause"] == "timed_out"
    assert not is_alive(pid)


def test_a_message_that_comes_again_runs_nothing_twice(pair):
    cluster, server, worker = pair
    run = server.trigger("count")
    [(claim,)] = until(lambda: cluster.state("select id from store_claim where run = ?", run))
    again = Publisher(cluster.redis.url)
    for _ in range(5):
        again.publish(claim, "default")
    assert server.ended(run)["status"] == "succeeded"
    again.publish(claim, "default")
    assert server.run("query")["status"] == "succeeded"
    assert worker.read("count") == "once\n"


def test_steps_run_while_the_broker_is_down(pair):
    cluster, server, _ = pair
    cluster.redis.stop()
    try:
        assert server.run("query")["status"] == "succeeded"
        assert "The broker does not answer" in server("doctor", status=1).stdout
    finally:
        cluster.redis.start()
    with redis.Redis.from_url(cluster.redis.url) as broker:

        def is_in_use_again():
            assert server.run("query")["status"] == "succeeded"
            return "cmdstat_lpush" in broker.info("commandstats") and not broker.llen("tidemill.default")

        until(is_in_use_again)


def test_a_step_outlasts_a_restart_of_postgresql(pair):
    cluster, server, worker = pair
    run, pid = start_slow(server, worker)
    cluster.postgres.stop()
    try:
        assert server.user().get("/runs").status_code == 503
        worker.write("go", "")
        until(lambda: not is_alive(pid))
    finally:
        cluster.postgres.start()
    done = server.ended(run)
    assert (done["status"], done["steps"][0]["attempts"]) == ("succeeded", 1)
    assert "Traceback" not in server.log + worker.log


def test_a_worker_with_other_code_refuses_only_the_steps_that_run_code(pair):
    cluster, server, worker = pair
    worker.write("tasks.py", "def where(): pass")
    until(lambda: "other code than was applied" in server("doctor").stdout.replace("\n", " "))
    run = server.trigger("count")
    assert server.run("query")["status"] == "succeeded"
    assert "the Python and shell files in their project folder differ" in server.ended(run)["error"]
    worker.write("tasks.py", cluster.files["tasks.py"])
    assert server.json("retry", run)["status"] == "succeeded"


def test_a_database_that_stalls_costs_no_step(pair):
    cluster, server, worker = pair
    run, pid = start_slow(server, worker)
    late = "begin new.seen = now() - interval '1 minute'; return new; end"
    cluster.state(f"create function late() returns trigger language plpgsql as $${late}$$")
    trigger = "create trigger late before update on store_host for each row execute function late()"
    cluster.state(f"{trigger}; update store_host set seen = now()")
    try:
        time.sleep(1.5)  # a roll call
    finally:
        cluster.state("drop function late cascade")
    assert is_alive(pid)
    worker.write("go", "")
    assert server.ended(run)["status"] == "succeeded"


def test_a_step_on_offer_to_a_worker_that_is_gone_waits_without_holding_a_place(pair):
    cluster, server, _ = pair
    cluster.state("create table ghost as select * from store_host where role = 'worker'")
    cluster.state("update ghost set id = gen_random_uuid(), queues = '[\"gpu\"]', seen = now() + interval '1 hour'")
    cluster.state("insert into store_host select * from ghost")
    run = server.trigger("where")
    until(lambda: cluster.state("select id from store_claim where queue = 'gpu'"))
    cluster.state("delete from store_host where id in (select id from ghost)")
    waiting = until(lambda: (found := step(server.get(f"/runs/{run}"), "special"))["status"] == "pending" and found)
    assert (waiting["reason"], waiting["attempts"]) == ("No worker serves the queue gpu", 0)
    assert cluster.state("select id from store_claim where queue = 'gpu'") == []
    server.post(f"/runs/{run}/cancel")
    assert server.ended(run)["status"] == "cancelled"


def test_a_standby_serves_pages_takes_over_and_adopts_what_is_running(cluster):
    first, worker = deploy(cluster)
    second = cluster.host("standby").up()
    run, pid = start_slow(second, worker)
    assert cluster.leader() is first
    first.down(signal.SIGKILL)
    until(lambda: cluster.leader() is second, seconds=10)
    assert is_alive(pid)
    worker.write("go", "")
    done = second.ended(run)
    assert (done["status"], done["steps"][0]["attempts"]) == ("succeeded", 1)

    first.up()
    run, pid = start_slow(second, worker)
    with second.frozen():
        until(lambda: cluster.leader() is first, seconds=10)
        first.post(f"/runs/{run}/cancel")
        assert first.ended(run)["status"] == "cancelled"
        before = [
            cluster.state(f"select t::text from store_{t} t order by 1") for t in ("run", "step", "job", "counter")
        ]
    until(lambda: "This one is standing by" in second.log)
    assert [
        cluster.state(f"select t::text from store_{t} t order by 1") for t in ("run", "step", "job", "counter")
    ] == before
    assert second.run("query")["status"] == "succeeded"
    assert "Traceback" not in first.log + second.log + worker.log


def test_a_host_that_freezes_amid_a_batch_of_statements_loses_its_turn(pair):
    """Its session is not idle, so PostgreSQL itself never ends it."""
    cluster, server, _ = pair
    with closing(psycopg.connect(cluster.database)) as frozen, closing(psycopg.connect(cluster.database)) as other:
        frozen.execute("set idle_in_transaction_session_timeout = '5s'")
        frozen.execute("select pg_advisory_xact_lock(%s)", [WRITE_LOCK])
        for link in (frozen.pgconn, other.pgconn):
            link.enter_pipeline_mode()
            link.send_query_params(b"select 1", [])
            link.flush()
        assert server.run("query")["status"] == "succeeded"
        left = {pid for (pid,) in cluster.state("select pid from pg_stat_activity")}
        assert (frozen.info.backend_pid in left, other.info.backend_pid in left) == (False, True)


def test_a_worker_that_is_told_to_stop_finishes_its_steps_unless_told_twice(cluster):
    server, worker = deploy(cluster)
    run, _ = start_slow(server, worker)
    worker.server.terminate()
    until(lambda: "Taking no more steps" in worker.log)
    later = server.trigger("query")
    worker.write("go", "")
    assert (server.ended(run)["status"], worker.server.wait(30)) == ("succeeded", 0)
    assert server.get(f"/runs/{later}")["ended"] is None

    run, pid = start_slow(server, worker.work())
    assert server.ended(later)["status"] == "succeeded"
    worker.server.terminate()
    until(lambda: worker.log.count("Taking no more steps") == 2)
    assert worker.down() == 0
    assert "its worker was stopped" in server.ended(run)["error"]
    assert not is_alive(pid)
