"""All that needs Spark's server, which starts once: the warehouses' contract, and what is particular to Spark."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import msgspec
import pytest

from tests.support.programs import free_port, until
from tests.support.spark import TOKEN, spark_server
from tests.support.warehouses import Shop
from tests.warehouse.test_contract import *  # noqa: F403
from tests.warehouse.test_contract import slow
from tidemill.connectors.spark import locks, script, transfer
from tidemill.connectors.spark.channel import headers
from tidemill.core.errors import Conflict, Forbidden, TidemillError, Unreachable

COUNT = "select count(*), count(distinct n) from sales.daily"


@pytest.fixture(scope="module")
def spark_url():
    with spark_server() as url:
        yield url


@pytest.fixture
def shop(mill, spark_url, monkeypatch, request):
    if "killed" in request.node.name or "frozen" in request.node.name:
        monkeypatch.setattr(locks, "SILENCE", 2.5)
    shop = Shop(mill, {"lake": {"kind": "spark", "url": spark_url}}, "lake")
    with shop.open() as session:
        for (schema,) in session.rows("show schemas"):
            if schema != "default":
                session.rows(f"drop schema {schema} cascade")
    return shop


def storage(shop):
    return [name for _, name, _ in shop.rows("show tables in sales like 'tidemill_*'")]


def is_idle(shop, seconds):
    """The slow query takes both of the server's cores, so that no other job gets one until it has stopped."""
    with ThreadPoolExecutor() as pool, shop.open() as session:
        answer = pool.submit(session.rows, "select sum(id) from range(4)")
        try:
            return answer.result(seconds) == [(6,)]
        except TimeoutError:
            session.interrupt()
            return False


def test_text_partitions_keep_their_values_and_replaced_files_go_with_the_next_build(shop):
    odd = ["a/b=%2F", "it's \\ ${x}", " NL ", None]
    with shop.open() as session:
        session.script("create schema raw; create view raw.r as select explode($odd) as shop, 1 as n", {"odd": odd})
        shop.define({"sales.daily": shop.cached("select * from raw.r", partition="shop", schema="marts")})
        shop.build()
        for n in (2, 3):
            session.script(f"alter view raw.r as select explode($odd) as shop, {n} as n", {"odd": odd[::3]})
            assert shop.build(arguments={"where": "shop is distinct from ' NL '"}).rows == 2
        assert shop.rows("select * from sales.daily order by n, shop") == [(" NL ", 1), (None, 3), (odd[0], 3)]
        [table] = [name for _, name, _ in shop.rows("show tables in marts like 'tidemill_*'")]
        assert shop.rows(f"select n from marts.{table} order by n") == [(1,), (2,), (2,), (3,), (3,)]
        assert session.tables() == ["marts.daily", "raw.r", "sales.daily"]

        for value, problem in [("''", "empty shop as NULL"), ("now()", "cannot partition by 'shop'")]:
            session.script(f"alter view raw.r as select {value} as shop, 1 as n")
            with pytest.raises(TidemillError, match=problem):
                shop.build()
        assert shop.rows(COUNT) == [(3, 2)]
    shop.define({}, jobs={})
    assert shop.rows("show tables in marts") == shop.rows("show tables in sales") == []


def test_rows_cross_between_spark_and_the_warehouse(shop, monkeypatch):
    monkeypatch.setattr(transfer, "PIECE_BYTES", 100_000)
    rows = "select x % 2 as part, cast(x * 0.01 as decimal(9, 2)) as amount from range(20000) t(x)"
    total = 'select part, sum(amount) as total, "ok" as word from sales.daily group by part'
    models = {
        "sales.daily": shop.cached(rows, partition="part") | {"connection": "warehouse"},
        "sales.total": shop.cached(total, partition="part", connection="warehouse"),
    }
    shop.define(models)
    assert [result.rows for result in shop.mill.run("build").results.values()] == [20000, 2]
    assert [result.rows for result in shop.mill.run("build").results.values()] == [10000, 1]
    totals = [(0, Decimal("999900.00"), "ok"), (1, Decimal("1000000.00"), "ok")]
    assert shop.rows("select * from sales.total order by part", "warehouse") == totals
    assert shop.rows("show tables in _tidemill like 'data_*|lock_*'") == []

    shop.do("create table sales.theirs as select 1 as n")
    shop.define({"sales.theirs": shop.cached("select 2 as n")})
    with pytest.raises(Conflict, match="did not make it"):
        shop.build()
    assert shop.rows("select * from sales.theirs") == [(1,)]


def test_a_frozen_build_is_shut_out_and_repeated_while_readers_see_whole_caches(shop):
    def define(n, checks=None):
        shop.define({"sales.daily": shop.cached(f"select id % 3 as p, {n} as n from range(90)", checks, partition="p")})

    def read():
        with shop.open() as session:
            while not done.wait(0.2):
                seen.update(session.rows(COUNT))

    define(1)
    shop.build()
    define(2, {"sql": {"slow": slow(shop)}})
    program = """
import sys, msgspec
from tidemill.steps.attempt import perform
from tidemill.steps.context import Context, WorkOrder, Workspace
class Printer:
    def log(self, level, text): print(text, flush=True)
    def progress(self, text, *_): print(text, flush=True)
perform(Context(*msgspec.json.decode(sys.argv[1], type=tuple[WorkOrder, Workspace]), Printer()))
"""
    order = {"job_id": 1, "job": "build", "run": 1, "trigger": "manual", "step": "s", "position": 0, "attempt": 1}
    order |= {"kind": "cache", "definition": shop.mill.project.steps["build"]["sales.daily"].model_dump(mode="json")}
    order |= {"timezone": "UTC"} | dict.fromkeys(["slot", "interval_start", "interval_end"], "2027-01-01T00:00:00Z")
    command = [sys.executable, "-c", program, msgspec.json.encode([order, shop.mill.workspace])]
    done, seen = threading.Event(), set()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as frozen, ThreadPoolExecutor() as pool:
        reader = pool.submit(read)
        try:
            assert [frozen.stdout.readline(), frozen.stdout.readline()] == ["Building\n", "Checking\n"]
            time.sleep(0.5)
            frozen.send_signal(signal.SIGSTOP)
            assert len(storage(shop)) == 2
            define(3)
            assert shop.build().rows == 90
            assert shop.build().detail == "Replaced p from 2"
            frozen.send_signal(signal.SIGCONT)
            assert frozen.communicate(timeout=30)[0].startswith(("'lake' went away", "The statement was cancelled"))
        finally:
            done.set()
            frozen.kill()
    reader.result()
    assert seen == {(90, 1)}
    assert shop.rows("select distinct n from sales.daily") == [(3,)]
    assert len(storage(shop)) == 1


def test_a_connection_that_cannot_work_says_why(shop, spark_url):
    def opened(url, **changes):
        shop.connections["lake"]["url"] = url
        shop.define()
        msgspec.structs.replace(shop.mill.workspace, **changes).warehouse("lake").close()

    with pytest.raises(Forbidden, match="reflect"):
        shop.rows("select `reflect`('java.lang.Math', 'abs', -1)")
    with pytest.raises(TidemillError, match="'v' is a VARIANT"):
        shop.rows("select parse_json('1') as v")
    opened(f"{spark_url};x-databricks-cluster-id=0123-456789-abcdefgh;user_id=ann")
    with pytest.raises(TidemillError, match="Check its token"):
        opened(f"{spark_url}x")
    with pytest.raises(Unreachable, match="did not answer"):
        opened(f"sc://127.0.0.1:{free_port()}")
    with pytest.raises(Unreachable):
        opened(f"{spark_url};use_ssl=true")
    with pytest.raises(Forbidden, match="loopback"):
        opened(spark_url, guarded=["lake"])


def test_jobs_on_spark_count_rows_stop_when_cancelled_and_hide_the_token(shop, project, spark_url):
    project.define(f"""
        connections:
          lake: {{kind: spark, url: "{spark_url};user_id=ann"}}
        jobs:
          load:
            steps:
              s: {{connection: lake, sql: "create schema raw; create table raw.t as select $slot as s from range(5)"}}
          slow:
            steps:
              s: {{connection: lake, sql: "create table raw.slow as {slow(shop)}"}}
    """)
    project.up()
    assert project.run("load")["steps"][0]["rows"] == 5
    run = project.trigger("slow")
    until(lambda: not is_idle(shop, 2))
    project.post(f"/runs/{run}/cancel")
    assert project.ended(run)["status"] == "cancelled"
    assert is_idle(shop, 20)
    exported = project("export").stdout
    assert ";user_id=ann" in exported
    assert TOKEN not in exported + project.log


def test_a_databricks_connection_string_is_accepted(mill):
    url = "sc://dbc-1.example.com:443/;use_ssl=true;token=dapi%2B123;x-databricks-cluster-id=0123-abc"
    lake = Shop(mill, {"lake": {"kind": "spark", "url": url}}).mill.workspace.connection("lake")
    assert lake.server == ("dbc-1.example.com", 443)
    assert dict(headers(lake)) == {"authorization": "Bearer dapi+123", "x-databricks-cluster-id": "0123-abc"}
    assert mill.workspace.mask(url) == url.replace("dapi%2B123", "•••")
    with pytest.raises(TidemillError, match="Expected a connection string"):
        Shop(mill, {"lake": {"kind": "spark", "url": "spark://localhost:7077"}})
    with pytest.raises(TidemillError, match="another name"):
        Shop(mill, {"warehouse": {"kind": "spark", "url": url}})


def test_a_script_is_split_as_spark_reads_it():
    first = r"""select /*+ repartition(2) */ 'a\';', r'\', "$n;", `;` /* /* ; */ ; */ from t"""
    assert script.statements(f"{first}; -- ;\nselect $n;", {"n": 1}) == [first, "\nselect (1)"]
    assert script.statements("begin select 1; select 2; end", None) == ["begin select 1; select 2; end"]
