"""What every warehouse must do."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from datetime import time as clock
from decimal import Decimal
from uuid import UUID

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.programs import until
from tidemill.core.errors import Forbidden, TidemillError
from tidemill.warehouse.arrow import rows
from tidemill.warehouse.protocol import SqlError, Table

ORDERS = Table("raw", "orders")
SLOW = "select count(*) from generate_series(1, 300000) a(x), generate_series(1, 300000) b(y) where x + y = x * y"
VALUES = {
    "id": pa.array([9007199254740993, None]),
    "amount": pa.array([Decimal("1234567.123456789012345678"), Decimal("-1e-18")], pa.decimal128(38, 18)),
    "huge": pa.array([2**64 - 1, 0], pa.uint64()),
    'Odd "name"': pa.array([" Zoë 東京 '\\ ", ""]),
    "day": pa.array([date(1, 1, 1), date(9999, 12, 31)]),
    "local": pa.array([datetime(9999, 12, 31, 23, 59, 59, 999999), datetime(1969, 12, 31, 23, 59, 59, 1)]),
    "moment": pa.array([datetime(2027, 3, 28, 1, 30, 0, 1, tzinfo=UTC), None]),
    "clock": pa.array([clock(23, 59, 59, 999999), None]),
    "span": pa.array([pa.MonthDayNano((14, 3, 5000)), None]),
    "bytes": pa.array([b"\x00\xff", b""]),
    "ratio": pa.array([0.1 + 0.2, float("inf")]),
    "tags": pa.array([["a", None], []]),
    "document": pa.array(['{"b": 1.10, "a": 9007199254740993}', None], pa.json_()),
}


@pytest.fixture
def warehouse(shop):
    shop.define(timezone="Europe/Berlin")
    with shop.open() as session:
        with session.transaction(ORDERS):
            session.execute(f"create table {ORDERS.sql} as select 1 as id")
            session.publish(ORDERS)
        yield session


def test_values_arrive_and_leave_exactly_in_every_form_of_data(warehouse, tmp_path):
    table = pa.table(VALUES)
    plain = table.drop_columns("span")  # Parquet has no such type
    for n in (0, 1):
        pq.write_table(plain.slice(n, 1), tmp_path / f"day={n}")
    files = [tmp_path / "day=0", tmp_path / "day=1"]
    for n, (data, expected) in enumerate([(table, table), (table.to_reader(), table), (files, plain)]):
        assert warehouse.execute(f"create table raw.t{n} as select * from given", data={"given": data}) == 2
        assert warehouse.read(f"select * from raw.t{n}").read_all().to_pylist() == expected.to_pylist()
    assert warehouse.query("select count(*) from given where 1 = 0", data={"given": table})[0][0].as_py() == 0
    assert warehouse.read("select id from given where id = 0", data={"given": files}).read_all().schema.names == ["id"]

    key = "8a9a27e9-5f47-4daf-8010-465132ecd199"
    odd = warehouse.read(
        f"""select sum(x), cast('{key}' as uuid), date 'infinity', timestamp '-infinity', timestamptz 'infinity',
        cast('10:00:00+02' as timetz) from (values (9223372036854775807), (9223372036854775807)) v(x); -- done"""
    ).read_all()
    [(total, uuid, *rest)] = rows(odd)
    assert (total, str(uuid), rest) == (2**64 - 2, key, ["infinity", "-infinity", "infinity", "10:00:00+02"])
    assert list(rows(warehouse.query("select * from odd", data={"odd": odd.rename_columns(list("abcdef"))}))) == [
        (total, UUID(key) if warehouse.dialect == "postgres" else key, *rest)
    ]


def test_parameters_are_values_and_the_zone_is_the_workspaces(warehouse):
    given = {"slot": datetime(2027, 1, 3, 23, 30, tzinfo=UTC), "text": "'; drop table raw.orders; --", "unused": 1}
    sql = "select cast($slot as date) as day, $text as text, '$slot' as plain"
    expected = [{"day": date(2027, 1, 4), "text": given["text"], "plain": "$slot"}]
    assert warehouse.read(sql, given).read_all().to_pylist() == warehouse.query(sql, given).to_pylist() == expected
    assert warehouse.script(f"create table raw.p as {sql}; delete from raw.orders", given) == 2


def test_a_script_is_atomic_and_its_errors_have_the_users_line(warehouse, shop):
    with pytest.raises(SqlError, match=r"(?s)nope.*At line 5: where nope = 1"):
        warehouse.script(
            "begin; insert into raw.orders values (2); commit;\n-- é;\n\ndelete from raw.orders\nwhere nope = 1"
        )
    with pytest.raises(SqlError, match="At line 2"):
        warehouse.script("delete from raw.orders;\nselect cast(x as int) from (values ('a')) v(x)")
    assert shop.rows("select * from raw.orders") == [(1,)]
    before = warehouse.last_written(ORDERS)
    assert warehouse.script("vacuum raw.orders") is None
    assert warehouse.last_written(ORDERS) == before
    assert warehouse.script("insert into raw.orders values (2), (3); update raw.orders set id = 4 where id = 3;") == 3
    assert warehouse.last_written(ORDERS) > before
    assert warehouse.last_written(Table("raw", "other")) is None


def test_a_read_changes_nothing(warehouse, shop):
    warehouse.script("create sequence raw.numbers")
    for sql in [
        "delete from raw.orders",
        "select 1; delete from raw.orders",
        "with gone as (delete from raw.orders returning id) select * from gone",
        "explain analyze delete from raw.orders",
        "select nextval('raw.numbers')",
        "commit",
        "",
    ]:
        with pytest.raises(TidemillError):
            warehouse.read(sql).read_all()
    with pytest.raises(Forbidden):
        warehouse.read("create table raw.made as select 1")
    assert shop.rows("select * from raw.orders") == [(1,)]
    assert warehouse.read("explain select * from raw.orders").read_all().num_rows


def test_a_read_streams_while_the_session_does_other_work(warehouse):
    reader = warehouse.read("select x from generate_series(1, 200000) t(x)")
    first = reader.read_next_batch()
    warehouse.read("select x from generate_series(1, 200000) t(x)").read_next_batch()
    assert list(warehouse.columns(ORDERS)) == ["id"]
    assert warehouse.columns(Table("nowhere", "nothing")) is None
    assert first.num_rows + reader.read_all().num_rows == 200_000
    with pytest.raises(SqlError):
        warehouse.read(
            "select cast(case when x < 3000000 then '1' else 'a' end as int) from generate_series(1, 3000000) t(x)"
        ).read_all()


def test_a_transaction_hides_its_work_and_never_commits_half(warehouse, shop):
    def failing():
        yield pa.record_batch({"id": [5]})
        raise ConnectionError("the source went away")

    with pytest.raises(ConnectionError), warehouse.transaction(ORDERS):
        warehouse.execute("delete from raw.orders")
        assert shop.rows("select * from raw.orders") == [(1,)]
        data = pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), failing())
        warehouse.execute("insert into raw.orders select * from given", data={"given": data})
    with pytest.raises(TidemillError), warehouse.transaction(ORDERS):
        warehouse.execute("delete from raw.orders")
        with pytest.raises(SqlError):
            warehouse.execute("insert into raw.orders values ('a')")
    assert warehouse.query("select * from raw.orders").to_pylist() == [{"id": 1}]


def test_writers_of_one_table_take_turns(shop):
    table = Table("fresh", "counter")

    def add(_):
        with shop.open() as session, session.transaction(table):
            if session.columns(table) is None:
                session.execute("create table fresh.counter as select 0 as n")
            session.execute("update fresh.counter set n = n + 1")
            session.publish(table)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(12)))
    assert shop.rows("select n from fresh.counter") == [(12,)]


def test_an_interrupt_or_a_time_limit_stops_a_query_and_the_session_goes_on(warehouse):
    for work in (warehouse.read, warehouse.script):
        threading.Timer(0.5, warehouse.interrupt).start()
        with pytest.raises(SqlError, match="cancelled"):
            work(SLOW)
    warehouse.limit_reads(timedelta(seconds=0.3))
    with pytest.raises(SqlError, match="time limit"):
        warehouse.read(SLOW).read_all()
    assert warehouse.query("select * from raw.orders").num_rows == 1


def test_a_killed_client_has_its_query_stopped_and_its_writes_undone(warehouse, shop):
    program = f"""
import sys, msgspec
from tidemill.connectors.workspace import Workspace
from tidemill.warehouse.protocol import Table
session = msgspec.json.decode(sys.argv[1], type=Workspace).warehouse()
with session.transaction(Table("raw", "orders")):
    session.execute("delete from raw.orders")
    print(flush=True)
    session.query({SLOW!r})
"""
    command = [sys.executable, "-c", program, msgspec.json.encode(shop.mill.workspace)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as client, ThreadPoolExecutor() as pool:
        assert client.stdout.readline()
        waiting = pool.submit(warehouse.script, "update raw.orders set id = id + 1")
        time.sleep(0.3)
        assert not waiting.done()
        client.kill()
        until(waiting.done, 20)
    assert shop.rows("select * from raw.orders") == [(2,)]
