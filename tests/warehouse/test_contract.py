"""What every warehouse must do: DuckDB and PostgreSQL here, and Spark in tests/connectors/test_spark.py.

That file runs these same tests, so that all which need Spark's server are in one process.
"""

import subprocess
import sys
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
from tests.support.warehouses import interrupting
from tidemill.core.errors import BadInput, Forbidden, TidemillError
from tidemill.warehouse.arrow import rows
from tidemill.warehouse.protocol import SqlError, Table

ORDERS = Table("raw", "orders")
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


def slow(shop):
    if shop.on_spark:  # a task there stops between batches of its input, which a cross join would make long
        return "select count(*) as n from range(10000000000000) where sqrt(id) < 0"
    return f"select count(*) from {shop.series(300000, 'a(x)')}, {shop.series(300000, 'b(y)')} where x + y = x * y"


@pytest.fixture
def warehouse(shop):
    shop.define(timezone="Europe/Berlin")
    with shop.open() as session:
        with session.transaction(ORDERS):
            session.execute("create table raw.orders as select 1 as id")
            session.publish(ORDERS)
        yield session


def test_values_arrive_and_leave_exactly_in_every_form_of_data(warehouse, shop, tmp_path):
    table = pa.table(VALUES)
    plain = table.drop_columns("span")  # Parquet has no such type
    if shop.on_spark:  # nor has Spark, and a time of day is text there
        with pytest.raises(TidemillError, match="cannot hold the column 'span'"):
            warehouse.query("select * from given", data={"given": table})
        table = plain
    for n in (0, 1):
        pq.write_table(plain.slice(n, 1), tmp_path / f"day={n}")
    files = [tmp_path / "day=0", tmp_path / "day=1"]
    for n, (data, expected) in enumerate([(table, table), (table.to_reader(), table), (files, plain)]):
        assert warehouse.execute(f"create table raw.t{n} as select * from given", data={"given": data}) == 2
        wanted = expected.to_pylist()
        if shop.on_spark:
            wanted[0]["clock"] = "23:59:59.999999"
        assert warehouse.read(f"select * from raw.t{n} order by huge desc").read_all().to_pylist() == wanted
    assert warehouse.query("select count(*) from given where 1 = 0", data={"given": table})[0][0].as_py() == 0
    assert warehouse.read("select id from given where id = 0", data={"given": files}).read_all().schema.names == ["id"]
    if shop.on_spark:
        return  # it has none of the types that follow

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
    given = {"slot": datetime(2027, 1, 3, 23, 30, tzinfo=UTC), "text": "\\'; drop table ${env:HOME}; --", "unused": 1}
    sql = "select cast($slot as date) as day, $text as text, '$slot' as plain"
    expected = [{"day": date(2027, 1, 4), "text": given["text"], "plain": "$slot"}]
    assert warehouse.read(sql, given).read_all().to_pylist() == warehouse.query(sql, given).to_pylist() == expected
    assert warehouse.script(f"create table raw.p as {sql}; insert into raw.orders values (2)", given) == 2


def test_a_script_is_atomic_if_it_can_be_and_its_errors_have_the_users_line(warehouse, shop):
    first = (
        "insert into raw.orders values (2);" if shop.on_spark else "begin; insert into raw.orders values (2); commit;"
    )
    with pytest.raises(SqlError, match=r"(?s)nope.*At line 5: where nope = 1"):
        warehouse.script(f"{first}\n-- é;\n\ninsert into raw.orders select id from raw.orders\nwhere nope = 1")
    with pytest.raises(SqlError, match="At line 2"):
        warehouse.script("select 1;\nselect cast(x as int) from (values ('a')) v(x)")
    assert shop.rows("select * from raw.orders order by 1") == ([(1,), (2,)] if shop.on_spark else [(1,)])
    before = warehouse.last_written(ORDERS)
    assert (
        warehouse.script("analyze table raw.orders compute statistics" if shop.on_spark else "vacuum raw.orders")
        is None
    )
    assert warehouse.last_written(ORDERS) == before
    last = "insert into raw.orders values (4)" if shop.on_spark else "update raw.orders set id = 4 where id = 3"
    assert warehouse.script(f"insert into raw.orders values (2), (3); {last};") == 3
    assert warehouse.last_written(ORDERS) > before
    assert warehouse.last_written(Table("raw", "other")) is None


def test_a_read_changes_nothing(warehouse, shop):
    if not shop.on_spark:
        warehouse.script("create sequence raw.numbers")
    for sql in [
        "delete from raw.orders",
        "select 1; delete from raw.orders",
        "with gone as (delete from raw.orders returning id) select * from gone",
        "with new as (select 2 as id) insert into raw.orders select * from new",
        "from raw.orders insert into raw.orders select id",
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


def test_a_read_streams_while_the_session_does_other_work(warehouse, shop):
    reader = warehouse.read(f"select x from {shop.series(200000, 't(x)')}")
    first = reader.read_next_batch()
    warehouse.read(f"select x from {shop.series(200000, 't(x)')}").read_next_batch()
    assert list(warehouse.columns(ORDERS)) == ["id"]
    assert warehouse.columns(Table("nowhere", "nothing")) is None
    assert first.num_rows + reader.read_all().num_rows == 200_000
    late = "cast(case when x < 3000000 then '1' else 'a' end as int)"
    with pytest.raises(SqlError):
        warehouse.read(f"select {late} from {shop.series(3000000, 't(x)')}").read_all()


def test_a_transaction_hides_its_work_and_never_commits_half(warehouse, shop):
    if shop.on_spark:
        with pytest.raises(BadInput, match="no transactions"):
            warehouse.script("begin; insert into raw.orders values (2); commit;")
        return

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
            session.execute("insert into fresh.counter select max(n) + 1 from fresh.counter")
            session.publish(table)

    writers = 4 if shop.on_spark else 12
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(writers)))
    assert shop.rows("select n from fresh.counter order by n") == [(n,) for n in range(writers + 1)]


def test_an_interrupt_or_a_time_limit_stops_a_query_and_the_session_goes_on(warehouse, shop):
    for work in (warehouse.read, warehouse.script):
        with interrupting(warehouse), pytest.raises(SqlError, match="cancelled"):
            work(slow(shop))
    warehouse.limit_reads(timedelta(seconds=0.3))
    with pytest.raises(SqlError, match="time limit"):
        warehouse.read(slow(shop)).read_all()
    assert warehouse.query("select * from raw.orders").num_rows == 1


def test_a_killed_client_has_its_query_stopped_and_its_writes_undone(warehouse, shop):
    program = f"""
import sys, msgspec
from tidemill.connectors.workspace import Workspace
from tidemill.warehouse.protocol import Table
session = msgspec.json.decode(sys.argv[1], type=Workspace).warehouse({shop.place!r})
with session.transaction(Table("raw", "orders")):
    if {not shop.on_spark}:
        session.execute("delete from raw.orders")
    print(flush=True)
    session.query({slow(shop)!r})
"""
    command = [sys.executable, "-c", program, msgspec.json.encode(shop.mill.workspace)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as client, ThreadPoolExecutor() as pool:
        assert client.stdout.readline()
        waiting = pool.submit(warehouse.script, "insert into raw.orders select id + 1 from raw.orders")
        time.sleep(0.3)
        assert not waiting.done()
        client.kill()
        until(waiting.done, 20)
    assert shop.rows("select * from raw.orders order by id") == [(1,), (2,)]


def test_a_cache_is_built_refreshed_in_part_and_kept_whole_when_a_check_fails(warehouse, shop):
    def add(*rows):
        warehouse.script(f"insert into raw.sales values {', '.join(f'(date {day!r}, {n})' for day, n in rows)}")

    def totals():
        return [(str(day), n) for day, n in shop.rows("select * from sales.daily order by day nulls last")]

    warehouse.script("create table raw.sales as select cast(null as date) as day, 9 as amount")
    add(("2020-01-01", 1), ("2020-01-02", 2), ("2020-01-03", 3))
    checks = {
        "unique": ["day"],
        "sql": {"positive": "select * from sales.daily where total < 0"},
        "warn": {"freshness": {"column": "day", "within": "1d"}},
    }
    daily = "select day, cast(sum(amount) as int) as total from sales.rows group by day"
    mapping = {"kind": "mapping", "connection": shop.place, "sql": "select * from raw.sales"}
    shop.define({"sales.rows": mapping, "sales.daily": shop.cached(daily, checks, partition="day", lookback="1d")})
    ran = shop.mill.run("build")
    assert (ran.results["sales.daily"].rows, "freshness(day)" in ran.warnings[0]) == (4, True)
    add(("2020-01-01", 10), ("2020-01-02", 10), ("2020-01-04", 4))
    refreshed = shop.build()
    assert (refreshed.rows, refreshed.detail) == (4, "Replaced day from 2020-01-02")
    good = [("2020-01-01", 1), ("2020-01-02", 12), ("2020-01-03", 3), ("2020-01-04", 4), ("None", 9)]
    assert totals() == good
    add(("2020-01-05", -1))
    with pytest.raises(TidemillError, match=r"(?s)last good table stays.*total=-1"):
        shop.build()
    assert totals() == good
    add(("2020-01-05", 1))
    assert shop.build(arguments={"full": True}).rows == 6
    assert totals() == [("2020-01-01", 11), *good[1:-1], ("2020-01-05", 0), good[-1]]
