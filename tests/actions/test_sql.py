"""Model runs, through the command and the API."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.programs import new_database, until

PROJECT = """
models:
  sales.daily: {sql: "select * from raw.t"}
  sales.big: {sql: "select i % 100 as k, count(*) as n from range(5000000) r(i) group by 1", cache: {}}
jobs:
  big: {cache: sales.big}
"""
FILL = "create schema if not exists raw; create table raw.t as select x as day, 1 as n from generate_series(1, 5) v(x)"
ENDLESS = "create table endless as select max(hash(i)) from range(1000000000000) r(i)"


@pytest.fixture(scope="module")
def served(module_project, postgres_cluster):
    module_project.define(f"{PROJECT}connections: {{db: {{kind: postgres, url: '{new_database(postgres_cluster)}'}}}}")
    return module_project.up()


def sql(client, text, **more):
    return client.post("/sql", json={"sql": text, **more})


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_a_cache_is_made_refreshed_and_dropped_by_statements(project, engine, request):
    url = engine == "postgres" and request.getfixturevalue("postgres_url")
    connections = f"connections: {{warehouse: {{kind: postgres, url: '{url}'}}}}" if url else ""
    project.define(f"models: {{sales.daily: {{sql: select * from raw.t}}}}\n{connections}")
    admin = project.up().user("admin")

    def changed(text):
        return sql(admin, text).raise_for_status().json()[0]["rows"]

    assert changed(FILL) == 5
    assert changed("""CACHE VIEW "sales".Daily OPTIONS (partition day, 'lookback' = 1, index (day, n));""") == 5
    changed("update raw.t set n = 2")
    assert "Kept" in project("apply").stdout
    assert changed("refresh cache sales.daily where day = 1; -- one") == 1
    assert changed("refresh cache sales.daily") == 2
    assert sql(admin, "select day from sales.daily where n = 1 order by 1").json() == [{"day": 2}, {"day": 3}]
    assert changed("refresh cache sales.daily full") == 5
    changed("drop cache sales.daily")
    changed("drop cache if exists sales.daily")
    changed("delete from raw.t where day > 1")
    assert sql(admin, "select * from sales.daily").json() == [{"day": 1, "n": 2}]

    run = admin.get("/runs/4").json()
    assert {key: run[key] for key in ("job", "title", "type", "graphs", "door", "started_by", "sql", "rows")} == {
        "job": None,
        "title": "Refresh sales.daily",
        "type": "incremental cache",
        "graphs": ["sales"],
        "door": "api",
        "started_by": "admin@example.com",
        "sql": "refresh cache sales.daily where day = 1; -- one",
        "rows": 1,
    }
    assert admin.get("/jobs").json() == []
    assert project.state("select count(*) from store_job") == [(1,)]


def test_the_command_leads_when_nobody_does(project):
    project.define(PROJECT)
    assert project("sql", FILL).stdout == "Run 1 succeeded · 5 rows\n"
    assert project.json("sql", "cache view sales.daily")[0]["rows"] == 5
    failed = project("sql", "insert into raw.t values (6, 1);\ninsert into raw.t select nope", status=1)
    assert "At line 2" in failed.stderr
    assert "syntax error" in project("sql", "selct 1", status=1).stderr
    assert project.json("sql", "-- n=5\nselect count(*) as n from raw.t") == [{"n": 5}]

    endless = project.start("sql", ENDLESS)
    until(lambda: project.state("select 1 from store_step where run_id = 4 and status = 'running'"))
    endless.send_signal(signal.SIGINT)
    assert endless.wait(30) == 130
    assert [(run["status"], run["door"]) for run in project.json("runs")] == [
        (status, "cli") for status in ("cancelled", "failed", "succeeded", "succeeded")
    ]
    assert "Cache sales.daily" in project("runs").stdout
    assert "cache view sales.daily" in project("show", 2).stdout


def test_model_runs_go_side_by_side_and_can_be_cancelled(served):
    member, admin, before = served.user("member"), served.user("admin"), served.get("/runs")
    for text in (FILL, "refresh cache sales.big", "cache view sales.daily", "select 1; checkpoint"):
        assert sql(member, text).status_code == 403
    assert served.get("/runs") == before

    with ThreadPoolExecutor(4) as pool:
        endless = pool.submit(sql, admin, ENDLESS)
        [running] = until(lambda: served.get("/runs", status="running"))
        builds = [sql(admin, "refresh cache sales.big", wait=False).json()["id"] for _ in range(3)]
        builds.append(served.trigger("big"))
        assert [(run["status"], run["rows"]) for run in map(served.ended, builds)] == [("succeeded", 100)] * 4
        served.post(f"/runs/{running['id']}/cancel")
        assert endless.result().json() == {"error": f"Run {running['id']} was cancelled."}
    assert sql(member, "select sum(n) as n from sales.big").json() == [{"n": 5_000_000}]
    assert "does not exist" in sql(member, "from endless").json()["error"]


def test_only_admins_reach_other_connections(served):
    member, admin = served.user("member"), served.user("admin")
    procedure = "create table t (n int); create procedure p() language sql as 'insert into t values (7)'"
    for text in (procedure, "call p()", "vacuum t"):
        sql(admin, text, connection="db").raise_for_status()
    assert sql(admin, "select n from t", connection="db").json() == [{"n": 7}]
    assert sql(member, "select n from t", connection="db").status_code == 403
    assert [run["title"] for run in served.get("/runs")][:2] == ["Vacuum t", "Call p"]
