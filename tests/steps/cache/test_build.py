import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal

import psycopg
import pytest

from tests.support.programs import until
from tests.support.warehouses import Shop, interrupting
from tidemill.core.errors import TidemillError
from tidemill.steps.cache.checks import Checker
from tidemill.warehouse.protocol import SqlError, Table

SETUP = "create schema raw; create table raw.orders as select * from (values (1, 10), (2, 20)) v(id, amount)"
ORDERS = {"sales.orders": {"kind": "mapping", "sql": "select *\nfrom raw.orders;"}}
DAILY = "select cast(sum(sales.orders.amount) as int) as total from sales.orders"
TOTAL = "select * from sales.daily"


def daily(sql=DAILY, **more):
    return ORDERS | {"sales.daily": {"sql": sql, "cache": {}} | more, "sales.top": {"sql": TOTAL}}


@pytest.fixture
def duck(mill):
    shop = Shop(mill, {})
    shop.do(SETUP)
    return shop


@pytest.mark.parametrize("cache", [{}, {"schema": "marts", "index": ["total"]}])
def test_a_model_has_one_name_whether_it_is_cached_or_not(shop, cache):
    table = f"{cache.get('schema', 'sales')}.daily"
    shop.define(daily(cache=cache))
    with pytest.raises(TidemillError, match=r"waiting for raw\.orders|raw\.orders.* no job"):
        shop.build()
    shop.do(SETUP)
    assert shop.rows(TOTAL) == [(30,)]
    assert shop.build().rows == 1
    assert shop.kind(table) == "table"
    shop.do("insert into raw.orders values (3, 5)")
    assert shop.rows("select * from sales.top") == [(30,)]
    shop.build()
    assert shop.rows("select * from sales.top") == [(35,)]
    shop.do("insert into raw.orders values (4, 5)")
    shop.define(daily(cache=None), jobs={})
    assert shop.rows("select * from sales.top") == [(40,)]
    assert shop.kind("sales.daily") == "view"
    assert shop.kind("marts.daily") is None


def test_a_run_keeps_its_own_sql_and_cannot_bring_back_a_removed_cache(duck):
    duck.define(daily())
    older = duck.mill.project
    duck.define(daily() | {"sales.orders": {"sql": "select 1 as amount"}})
    duck.mill.project = older
    duck.build()
    assert duck.rows(TOTAL) == [(30,)]
    duck.define(daily(cache=None), jobs={})
    duck.mill.project = older
    duck.build()
    assert duck.kind("sales.daily") == "view"


def test_an_error_has_the_line_of_the_model_that_it_is_in(shop):
    shop.do(SETUP)
    shop.define(daily("select id,\n  nope from sales.orders"))
    with pytest.raises(SqlError, match=r"(?s)nope.*At line 2 of sales.daily: nope from sales.orders$"):
        shop.build()
    shop.define(daily() | {"sales.orders": {"sql": "select 1,\n2,\n  wrong\nfrom raw.orders"}})
    with pytest.raises(TidemillError, match=r"At line 3 of sales.orders: wrong$"):
        shop.build()


def cancelled(checker, *arguments, run=Checker.run):
    with interrupting(checker._warehouse):
        run(checker, *arguments)


def test_readers_see_a_whole_table_through_refreshes_failures_and_cancels(shop, monkeypatch):
    shop.do("create schema raw; create table raw.n as select x, 1 as d from generate_series(1, 20000) t(x)")
    slow = "select count(*) from raw.n a, raw.n b, raw.n c where a.x + b.x = c.x * c.x * 0.5"
    good = {
        "sql": "select x, cast(cast(d as text) || case d when 0 then 'x' else '' end as int) as d from raw.n",
        "cache": {},
    }
    shop.define(daily(**good))
    shop.build()
    done, seen = threading.Event(), []

    def read():
        while not done.is_set():
            seen.extend(shop.rows("select count(*), count(distinct d) from sales.top"))
            seen.extend(shop.rows("select count(*), count(distinct d) from sales.daily"))

    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            for cache in ({}, {}, {"partition": "x", "lookback": 19000}, {"partition": "x", "lookback": 19000}):
                shop.define(daily(**good | {"cache": cache}))
                shop.build()
            shop.do("update raw.n set d = 0 where x = 19999")
            with pytest.raises(SqlError):
                shop.build()
            shop.do("update raw.n set d = x")
            shop.define(daily(**good, checks={"sql": {"slow": slow}}))
            monkeypatch.setattr(Checker, "run", cancelled)
            with pytest.raises(SqlError, match="cancelled"):
                shop.build()
            count = len(seen)
            until(lambda: len(seen) > count + 4 or any(reader.done() for reader in readers))
        finally:
            done.set()
    assert [reader.result() for reader in readers] == [None, None]
    assert set(seen) == {(20000, 1)}


def test_a_scheduled_build_is_skipped_only_while_nothing_changed(duck):
    def skipped():
        return bool(duck.build(trigger="schedule").skipped)

    duck.define(daily())
    assert [skipped(), skipped()] == [False, True]
    assert duck.build().rows == 1
    for change in [
        "update raw.orders set amount = 1",
        "delete from sales.daily",
        "with x as (insert into raw.orders values (9, 9) returning id) select * from x",
        "create table raw.next as from raw.orders; drop table raw.orders; alter table raw.next rename to orders",
        "create macro unknown_effects() as 1",
    ]:
        duck.do(change)
        assert [skipped(), skipped()] == [False, True], change
    duck.do("create table raw.other as select 1")
    assert skipped()
    duck.define(daily() | {"sales.orders": {"sql": "select 2 as amount from raw.orders"}})
    assert [skipped(), skipped()] == [False, True]


def test_a_build_that_may_differ_is_never_skipped(duck):
    duck.do("create macro clock() as now(); create view raw.seen as select now() as at_time")
    selects = [
        *(f"select {value} from raw.orders" for value in ("now()", "random()", "current_date", "clock()", "uuid()")),
        "select ago(interval 1 day)",
        "select * from raw.orders using sample 1",
        "select * from raw.seen",
        "select * from query_table('raw.orders')",
        "select count(*) from information_schema.tables",
    ]
    duck.define({f"m.m{n}": {"sql": sql, "cache": {}} for n, sql in enumerate(selects)})
    duck.mill.run("build")
    assert [result.skipped for result in duck.mill.run("build", trigger="after").results.values()] == [None] * len(
        selects
    )


def test_postgres_keeps_grants_and_views(mill, postgres_url):
    shop = Shop(mill, {"warehouse": {"kind": "postgres", "url": postgres_url}})
    shop.do(SETUP)
    shop.define(daily(cache={"index": "total"}))
    shop.build()
    shop.do(
        """create view public.report with (security_barrier) as select total from sales.top;
        grant select on sales.daily, public.report to pg_monitor"""
    )
    with psycopg.connect(postgres_url, autocommit=True) as outsider:
        outsider.execute("delete from raw.orders where id = 1")
        assert shop.build(trigger="schedule").rows == 1
        assert shop.rows(
            """select total, has_table_privilege('pg_monitor', 'sales.daily', 'select'),
            has_table_privilege('pg_monitor', 'public.report', 'select'),
            (select count(*) from pg_indexes where tablename = 'daily') from public.report"""
        ) == [(20, True, True, 1)]
        shop.define(daily("select 1 as other"))
        with pytest.raises(TidemillError, match=r"public\.report would break"):
            shop.build()
        outsider.execute("drop table sales.daily cascade; create table sales.daily as select 5 as mine")
        shop.define()
        assert shop.rows(TOTAL) == [(5,)]


def test_on_postgres_a_build_is_skipped_only_if_nobody_has_changed_its_rows(mill, postgres_url):
    def skipped():
        return bool(shop.build(trigger="schedule").skipped)

    shop = Shop(mill, {"warehouse": {"kind": "postgres", "url": postgres_url}})
    shop.do(SETUP)
    shop.define(daily(f"{DAILY} where to_char(timestamptz '2027-01-01', 'YYYY') = '2027'"))
    assert [skipped(), skipped()] == [False, True]
    with psycopg.connect(postgres_url, autocommit=True) as outsider:
        for change in [
            "update raw.orders set amount = 1 where id = 1",
            "delete from raw.orders where id = 1; insert into raw.orders values (1, 5)",
            "alter table raw.orders add note text default 'x'",
            "delete from sales.daily",
            "truncate raw.orders",
        ]:
            outsider.execute(change)
            assert [skipped(), skipped()] == [False, True], change
        outsider.execute("vacuum raw.orders")
        outsider.execute("create view raw.seen as select 1 as n; create function one() returns int immutable return 1")
    assert skipped()

    values = ("now()", "random()", "current_date", "date 'today'", "one()", "age(timestamp '2020-01-01')")
    selects = [f"select {value} as v from raw.orders" for value in values]
    selects += ["select * from raw.orders tablesample system (50)", "select * from raw.seen"]
    shop.define({f"m.m{n}": {"sql": sql, "cache": {}} for n, sql in enumerate(selects)})
    mill.run("build")
    assert not any(result.skipped for result in mill.run("build", trigger="after").results.values())


def test_caches_cross_between_connections(mill, postgres_url):
    shop = Shop(mill, {"pg": {"kind": "postgres", "url": postgres_url}})
    shop.do("create schema sales; create table sales.orders as select 1 as id, 0.123456789012345678901 as amount", "pg")
    mapping = {"kind": "mapping", "connection": "pg", "sql": "select * from sales.orders"}
    shop.define({"sales.orders": mapping})
    with pytest.raises(TidemillError, match="cache it in the warehouse"):
        shop.rows("select * from sales.orders")
    assert shop.kind("_tidemill.records", "pg") is None
    report = {
        "sql": "select id, amount, [id] as ids, {'a': id} as s from sales.orders",
        "cache": {"connection": "pg", "schema": "marts"},
    }
    models = {"sales.orders": mapping | {"cache": {"partition": "id"}}, "out.report": report}
    shop.define(models)
    shop.mill.run("build")
    shop.do("update sales.orders set id = 0; insert into sales.orders values (2, 1.5)", "pg")
    shop.mill.run("build")
    shop.do("insert into sales.orders values (3, 7)", "pg")
    assert shop.build("sales.orders").detail == "Replaced id from 2"
    expected = [(0, Decimal("0.123456789012345678901")), (2, Decimal("1.5")), (3, 7)]
    assert shop.rows("select id, amount from sales.orders order by 1") == expected
    assert shop.rows("select * from out.report order by 1", "pg") == [(n, a, [n], f'{{"a":{n}}}') for n, a in expected]
    shop.define({})
    assert (shop.kind("marts.report", "pg"), shop.kind("sales.orders", "pg")) == (None, "table")


def test_index_columns_set_the_order_of_rows(shop):
    shop.do(SETUP)
    shop.define(daily("select -id as back from sales.orders", cache={"index": ["back"]}))
    shop.build()
    assert shop.rows(TOTAL) == [(-2,), (-1,)]


def test_a_sql_step_gets_its_slot_and_counts_its_rows(shop):
    shop.do(SETUP)
    shop.define(jobs={"j": {"steps": {"s": {"sql": "delete from raw.orders where $interval_start < $slot"}}}})
    assert shop.mill.run("j").rows == 2


def test_a_mapping_on_sqlite_is_cached_in_the_warehouse(shop):
    def source(script):
        with closing(sqlite3.connect(shop.mill.folder / "legacy.db")) as database:
            database.executescript(script)

    source(
        "create table orders (day text, amount integer); insert into orders values ('2026-03-01', 1), ('2026-03-05', 1)"
    )
    shop.connections["legacy"] = {"kind": "sqlite", "path": "legacy.db"}
    mapping = {"kind": "mapping", "connection": "legacy", "sql": "select * from orders; -- all"}
    shop.define({"sales.daily": mapping | {"cache": {"partition": "day", "lookback": "1d"}}})
    assert shop.build().rows == 2
    source("update orders set amount = 9007199254740993")
    assert shop.build(trigger="schedule").rows == 1
    assert shop.rows("select amount from sales.daily order by day") == [(1,), (9007199254740993,)]


@pytest.mark.parametrize("table", [{}, {"query": "select * from t"}])
def test_a_sync_that_waits_for_a_swap_reads_the_new_table(mill, postgres_url, table):
    shop = Shop(mill, {"pg": {"kind": "postgres", "url": postgres_url}})
    shop.define(jobs={"load": {"sync": {"from": "pg", "tables": {"t": table}}}})
    with psycopg.connect(postgres_url) as swap, ThreadPoolExecutor(1) as pool:
        swap.execute("create table t as select 1 as n")
        swap.commit()
        swap.execute("create table aside as select 2 as n; drop table t; alter table aside rename to t")
        loading = pool.submit(mill.run, "load")
        until(lambda: swap.execute("select 1 from pg_locks where not granted").fetchone())
        swap.commit()
        loading.result()
    assert shop.rows("select n from raw.t") == [(2,)]


def test_on_postgres_a_swap_that_waits_for_another_build_lets_it_finish(mill, postgres_url):
    shop = Shop(mill, {"warehouse": {"kind": "postgres", "url": postgres_url}})
    shop.define({"m.first": shop.cached("select 1 as n")})
    shop.build("m.first")
    second = Table("m", "second")
    with shop.open() as session, ThreadPoolExecutor(1) as pool, psycopg.connect(postgres_url) as watcher:
        with session.transaction(second), session.put_table(second, "select * from m.first", None, [], None):
            rebuilding = pool.submit(shop.build, "m.first")
            until(lambda: watcher.execute("select 1 from pg_locks where not granted").fetchone())
            session.execute("set local statement_timeout = '10s'")
        assert rebuilding.result().rows == 1
    assert shop.rows("select * from m.second") == [(1,)]
