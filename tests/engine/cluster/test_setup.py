import os

import pytest

from tests.support.cluster import WAREHOUSE
from tests.support.programs import until

JOB = "jobs: {%s: {steps: {it: {shell: 'true'}}}}"


def project(job):
    return f"connections: {{{WAREHOUSE}}}\n{JOB % job}"


@pytest.mark.parametrize("command", [["up", "--port", 0], ["run", "job"]])
def test_remote_workers_with_the_embedded_warehouse_are_refused_with_the_fix(cluster, command):
    cluster.write("tidemill.yaml", JOB % "job")
    host = cluster.host("one")
    assert "warehouse: {kind: postgres" in host(*command, status=2).stderr
    assert "embedded warehouse" in host("worker", status=2).stderr
    assert cluster.state("select * from store_run") == []


@pytest.mark.parametrize(
    ("change", "status", "said"),
    [
        ({"TIDEMILL_DATABASE_URL": ""}, 2, "Set TIDEMILL_DATABASE_URL too"),
        ({"TIDEMILL_DATABASE_URL": "mysql://me:hush@127.0.0.1/db"}, 2, "Write it as postgresql://"),
        ({"TIDEMILL_DATABASE_URL": "postgresql://me:hush%zz@127.0.0.1/db"}, 2, "Percent-encode"),
        ({"TIDEMILL_BROKER_URL": "amqp://me:hush@127.0.0.1"}, 2, "Write it as redis://"),
        ({"TIDEMILL_BROKER_URL": "redis://127.0.0.1:hush/x@127.0.0.1:1/0"}, 2, "Percent-encode"),
        ({"TIDEMILL_BROKER_URL": ""}, 2, "needs TIDEMILL_BROKER_URL"),
    ],
)
def test_a_setting_that_cannot_work_is_named_without_its_password(cluster, change, status, said):
    cluster.write("tidemill.yaml", project("job"))
    (host := cluster.host("one")).env |= change
    answer = host("worker", status=status).stderr
    assert said in answer
    assert "hush" not in answer


def test_the_state_s_database_cannot_be_the_warehouse_too(cluster):
    cluster.write("tidemill.yaml", project("job"))
    (host := cluster.host("one")).env["WAREHOUSE_URL"] = cluster.database.replace("127.0.0.1", "localhost")
    assert "leads to Tidemill's own state" in host("apply", status=2).stderr


def test_a_host_with_another_key_or_no_storage_cannot_join(cluster):
    cluster.write("tidemill.yaml", project("job"))
    cluster.host("one").up()
    (odd := cluster.host("odd")).env["TIDEMILL_SECRET_KEY"] = "x" * 40
    assert "Give every host the same TIDEMILL_SECRET_KEY" in odd("up", "--port", 0, status=2).stderr
    odd.env |= cluster.environment | {"TIDEMILL_STORAGE_URL": ""}
    assert "Set TIDEMILL_STORAGE_URL" in odd("worker", status=2).stderr
    odd.env |= cluster.environment | {"TIDEMILL_DEV": "1"}
    assert "runs without TIDEMILL_DEV" in odd("worker", status=2).stderr


def test_older_files_never_undo_newer_ones_unless_someone_asks(cluster):
    def jobs():
        return [name for (name,) in cluster.state("select name from store_job where not removed")]

    cluster.write("tidemill.yaml", project("first"))
    one, two = cluster.host("one").up(), cluster.host("two")
    one.define(project("second"))
    until(lambda: jobs() == ["second"])

    two.define(project("first"))  # a fresh checkout of an old version: its times are new
    assert "older than those that were applied" in two.up().log
    two.down()
    os.utime(two.write("tidemill.yaml", project("unknown")), (1e9, 1e9))
    two.up()
    one.down()
    until(lambda: cluster.leader() is two)
    assert jobs() == ["second"]

    one.define(project("first"))  # going back, on a host that had the applied version
    one.up()
    assert jobs() == ["first"]
    two("apply")
    assert jobs() == ["unknown"]


def test_with_no_broker_two_servers_work_in_one_folder_but_not_in_two(cluster):
    cluster.write("tidemill.yaml", "jobs: {job: {steps: {it: {sql: 'create or replace table t as select 1 as n'}}}}")
    cluster.environment = {"TIDEMILL_SECRET_KEY": cluster.environment["TIDEMILL_SECRET_KEY"]}
    one, two = cluster.host("one").up(), cluster.host("two")
    assert "Other hosts cannot reach the embedded warehouse" in two("up", "--port", 0, status=2).stderr
    leader = one.server
    assert one.up().run("job")["status"] == "succeeded"
    leader.kill()
    assert one.run("job")["status"] == "succeeded"
    assert one.post("/sql", json={"sql": "from t"}) == [{"n": 1}]
