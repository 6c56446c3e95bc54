import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from decimal import Decimal
from itertools import islice

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.programs import until
from tidemill.core.errors import Interrupted, TidemillError
from tidemill.home import WORKER_MARK, Home
from tidemill.warehouse import launch
from tidemill.warehouse.arrow import parquet_batches
from tidemill.warehouse.client import DuckDBWarehouse
from tidemill.warehouse.protocol import Table


@pytest.fixture
def home(tmp_path):
    (folder := tmp_path / "project").mkdir()
    yield Home(folder)
    launch.stop(Home(folder), 1)


def session(home):
    return closing(DuckDBWarehouse(launch.Address(home, 1), "UTC"))


def servers(home):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if {"tidemill.warehouse.server", str(home.project)} <= set(process.cmdline()):
                found.append(process)
    return found


def test_it_is_detached_from_whoever_starts_it_and_stops_only_when_unused(home, monkeypatch):
    monkeypatch.setenv(WORKER_MARK, "a worker")
    launch.stop(home, 1)
    launch.warm(home, 1)
    with session(home) as warehouse:
        [server] = servers(home)
        assert WORKER_MARK not in server.environ()
        assert os.getsid(server.pid) != os.getsid(0)
        assert server not in psutil.Process().children(recursive=True)
        launch.stop(home, 1)
        assert warehouse.query("select 1").num_rows == 1
    launch.stop(home, 1)
    assert servers(home) == []


def test_starting_it_loads_no_engine():
    program = "import sys, tidemill.warehouse.launch; sys.exit('duckdb' in sys.modules or 'pyarrow' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_clients_race_each_other_and_a_server_that_is_leaving(home):
    def work(number):
        with session(home) as warehouse:
            warehouse.script(f"create table if not exists t (n int); insert into t values ({number})")

    with ThreadPoolExecutor(5) as pool:
        for _ in range(3):
            stopping = pool.submit(launch.stop, home, 1)
            list(pool.map(work, range(4)))
            stopping.result()
    with session(home) as warehouse:
        assert warehouse.query("from t").num_rows == 12
        assert len(servers(home)) == 1


def test_its_death_interrupts_the_call_and_loses_nothing_committed(home):
    with session(home) as warehouse:
        warehouse.script("create table t as select 1 as n")
        threading.Timer(0.3, servers(home)[0].kill).start()
        with pytest.raises(Interrupted):
            warehouse.script(
                "insert into t values (2); select count(*) from range(1000000000000) where hash(range) = 9"
            )
    with session(home) as warehouse:
        assert warehouse.query("from t").to_pylist() == [{"n": 1}]


def test_it_leaves_when_its_folder_is_deleted(home):
    with session(home):
        shutil.rmtree(home.project)
        until(lambda: not servers(home), 5)


def test_it_leaves_when_it_has_had_no_client(home):
    launch.warm(home, 1)
    until(lambda: servers(home))
    until(lambda: not servers(home), 30)


def test_a_damaged_file_is_named(home):
    home.warehouse(1).parent.mkdir(parents=True)
    home.warehouse(1).write_text("not a database" * 1000)
    with pytest.raises(TidemillError, match=r"warehouse\.duckdb cannot be opened"):
        session(home)


def test_a_runaway_query_meets_the_memory_limit_and_the_server_lives_on(home, monkeypatch):
    monkeypatch.setenv("TIDEMILL_WAREHOUSE_MEMORY", "100MB")
    with session(home) as warehouse:
        with pytest.raises(TidemillError, match=r"(?s)Out of Memory.*TIDEMILL_WAREHOUSE_MEMORY"):
            warehouse.read("select len(list(range)) from range(1000000000)").read_all()
        assert warehouse.read("select 1").read_all().num_rows == 1


def test_a_large_load_is_held_to_little_memory_and_other_work_is_not(home, tmp_path):
    pq.write_table(pa.table({"blob": [os.urandom(1000) for _ in range(1000)]}), part := tmp_path / "part.parquet")
    limit = "current_setting('memory_limit')"
    with session(home) as warehouse:
        whole = warehouse.query(f"select {limit}")[0][0].as_py()
        warehouse.execute(f"create table t as select blob, {limit} as held from given", data={"given": [part] * 40})
        [found] = warehouse.query(f"select count(*) as n, min(held) as held, {limit} as now from t").to_pylist()
        assert (found["n"], found["now"]) == (40_000, whole)
        assert found["held"] != whole


def test_a_write_that_the_disk_refuses_gives_the_systems_reason(home):
    with session(home) as warehouse:
        warehouse.script("create table t as select 1 as n")
        servers(home)[0].rlimit(psutil.RLIMIT_FSIZE, (2_000_000, 2_000_000))
        with pytest.raises(TidemillError, match="File too large"):
            warehouse.script("insert into t select hash(range) % 1000000000 from range(3000000)")
    with session(home) as warehouse:
        assert warehouse.query("from t").num_rows == 1


def test_values_that_arrow_or_parquet_would_garble(home, tmp_path):
    pq.write_table(pa.table({"n": pa.array([Decimal("1" * 50)], pa.decimal256(50, 0))}), tmp_path / "wide.parquet")
    with session(home) as warehouse:
        found = warehouse.read(
            f"select {2**128 - 1}::uhugeint a, ['101'::bit] b, {2**127 - 1}::hugeint c, {{'bit': 1}} d"
        ).read_all()
        assert found.to_pylist() == [{"a": str(2**128 - 1), "b": ["101"], "c": 2**127 - 1, "d": {"bit": 1}}]
        spans = "select to_hours(h) + interval 1 second as t from unnest([-3000000, 30, null, 3000001]) u(h) order by h"
        assert warehouse.read(spans).read_all()["t"].to_pylist() == [
            *((0, -124_999, -86_399 * 10**9), (0, 0, 108_001 * 10**9), (0, 125_000, 3601 * 10**9), None)
        ]
        for nest in ("[{}]", "array_value({})", "{{'a': {}}}", "map {{1: {}}}", "union_value(a := {})"):
            nested = f"select {nest.format('to_hours(h)')} as t from unnest([$h]) u(h)"
            assert str(999_999 * 3600 * 10**9) in str(warehouse.read(nested, {"h": 999_999}).read_all().to_pylist())
            with pytest.raises(TidemillError, match="t has an interval of a million hours or more"):
                warehouse.read(nested, {"h": -3_000_000}).read_all()
        with pytest.raises(TidemillError, match="'n' has 50 digits"):
            warehouse.query("from given", data={"given": [tmp_path / "wide.parquet"]})


def test_rows_are_computed_only_as_they_are_read(home):
    with session(home) as warehouse:
        rows = warehouse.read("select if(range < 5000000, range, error('too far')) as n from range(5000001)")
        assert next(rows)["n"][0].as_py() == 0
        with pytest.raises(TidemillError, match="too far"):
            rows.read_all()


@pytest.mark.parametrize("mistake", ["nope", "nope(1)", "x::int"])
def test_the_error_of_a_read_has_the_users_line(home, mistake):
    with session(home) as warehouse, pytest.raises(TidemillError, match="At line 4"):
        warehouse.read(f"\n\nselect 1,\n{mistake} from (values ('a')) v(x)").read_all()


@pytest.mark.parametrize("batches", [0, 1])
def test_a_read_that_is_dropped_stops_its_query(home, batches):
    slow = "len(list_filter(range(id % 7 + 300), lambda x: md5(x::text || id) = 'x')) > 0"
    with session(home) as warehouse:
        warehouse.script("create table t as select range as id from range(10000000)")
        rows = warehouse.read(f"select id from t where case when id < 400000 then true else {slow} end")
        assert len(list(islice(rows, batches))) == batches
        [server] = servers(home)
        time.sleep(0.3)  # for DuckDB to get ahead, into the slow rows
        del rows
        assert warehouse.query("select 1 as n")["n"].to_pylist() == [1]
        until(lambda: server.cpu_percent(0.5) < 5)


def test_a_reader_that_pauses_keeps_its_rows_and_holds_up_no_writer(home):
    with session(home) as warehouse, session(home) as writer:
        writer.script("create table t as from range(3000000)")
        rows = warehouse.read("from t")
        first = next(rows)
        writer.script("create or replace table t as select 1 as range")
        assert len(first) + rows.read_all().num_rows == 3_000_000


def test_long_rows_come_in_smaller_batches(home, tmp_path):
    with session(home) as warehouse:
        sizes = [len(batch) for batch in warehouse.read("select repeat('x', 5000) from range(9000)")]
        assert (sum(sizes), max(sizes)) == (9000, 4096)
        assert len(list(warehouse.read("from range(65000)"))) == 2
    pq.write_table(pa.table({"text": ["x" * 5000] * 9000}), tmp_path / "long", use_dictionary=False)
    assert len(list(parquet_batches(pq.ParquetFile(tmp_path / "long")))) == 3


def test_columns_are_found_without_listing_all_and_a_miss_spares_the_transaction(home, monkeypatch):
    with session(home) as warehouse:
        with warehouse.transaction(table := Table("Raw", "json")):
            assert warehouse.columns(table) is None
            warehouse.execute("create table raw.JSON (a int, b json)")
        monkeypatch.setattr(warehouse, "rows", None)
        assert warehouse.columns(table) == {"a": "INTEGER", "b": "JSON"}
