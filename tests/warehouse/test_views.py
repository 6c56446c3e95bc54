from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from msgspec.structs import replace

from tests.support.warehouses import Shop
from tidemill.core.errors import TidemillError
from tidemill.warehouse.protocol import Table

ORDERS = {"sales.orders": {"kind": "mapping", "sql": "select * from raw.orders; -- all"}}
TOTAL = {"sales.total": {"sql": "select max(id) as top from sales.orders"}}


def load(session, select):
    table = Table("raw", "orders")
    with session.transaction(table):
        session.execute(f"create table raw.orders as {select}")
        session.publish(table)


def test_models_wait_for_their_inputs_and_say_so(shop):
    shop.define(TOTAL | ORDERS)
    with pytest.raises(TidemillError, match=r"sales.total is waiting for sales.orders.* waiting for raw.orders"):
        shop.rows("select * from sales.total")
    with shop.open() as session:
        load(session, "select 7 as id")
        assert session.objects()["sales.total"] == "view"
    assert shop.rows("select * from sales.total") == [(7,)]


def test_an_older_revision_rolls_nothing_back_and_lets_newer_models_appear(shop):
    shop.define({"sales.one": {"sql": "select 1"}, "sales.gone": {"sql": "select 1"}})
    older = shop.mill.workspace
    assert shop.kind("sales.gone") == "view"
    shop.define({"sales.one": {"sql": "select 2, 3 as b"}} | ORDERS)
    assert shop.rows("select * from sales.one") == [(2, 3)]
    with closing(older.warehouse()) as session:
        load(session, "select 7 as id")
        assert session.objects()["sales.orders"] == "view"
    assert shop.rows("select * from sales.one") == [(2, 3)]
    assert shop.kind("sales.gone") is None


def test_sessions_that_open_together_all_see_the_new_models(shop):
    for number in range(3):
        shop.define({f"g{n}.m": {"sql": f"select {number}"} for n in range(5)})
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(shop.rows, ["select * from g4.m"] * 4)) == [[(number,)]] * 4


def test_a_table_of_someone_elses_is_never_dropped(shop):
    shop.do("create schema sales; create table sales.daily as select 'mine' as whose")
    shop.define({"sales.daily": {"sql": "select 1"}})
    assert shop.rows("select * from sales.daily") == [("mine",)]
    shop.define({"sales.daily": {"sql": "select 1", "cache": {}}})
    with pytest.raises(TidemillError, match="did not make it"):
        shop.build()
    shop.do("drop table sales.daily")
    shop.build()
    shop.do("drop table sales.daily; create table sales.daily as select 'mine again' as whose")
    shop.define()
    assert shop.rows("select * from sales.daily") == [("mine again",)]


def test_views_follow_their_tables_columns_and_a_broken_one_names_its_line(shop):
    shop.define(ORDERS | TOTAL)
    shop.do("create schema raw; create table raw.orders as select 7 as id")
    with shop.open() as session, session.transaction(table := Table("raw", "orders")):
        session.execute("alter table raw.orders add column n int default 1")
        session.publish(table)
    assert shop.rows("select * from sales.orders") == [(7, 1)]
    shop.define(ORDERS | {"sales.total": {"sql": "select id,\n nope\nfrom sales.orders"}})
    with pytest.raises(TidemillError, match=r"(?s)sales.total cannot be read.*At line 2: nope"):
        shop.rows("select * from sales.total")
    shop.do("alter table raw.orders add column nope int")
    assert shop.rows("select * from sales.total") == [(7, None)]
    shop.do(
        """alter table raw.orders alter column id type text; drop table raw.orders;
        create table raw.orders as select 'a' as id, 2 as nope; create table raw.copied as select * from sales.total"""
    )
    assert shop.rows("select * from raw.copied") == [("a", 2)]


def test_hosts_with_other_folders_keep_one_set_of_views_on_postgres(mill, postgres_url):
    def host(folder, models, identity="ours"):
        shop.define({name: {"sql": sql} for name, sql in models.items()})
        return replace(mill.workspace, project=folder, identity=identity)

    def views(workspace):
        with closing(workspace.warehouse()) as session:
            names = [name for name in session.objects() if name.startswith("m.")]
            return {name: session.rows(f"select * from {name}")[0][0] for name in names}

    shop = Shop(mill, {"warehouse": {"kind": "postgres", "url": postgres_url}})
    older = host("/a", {"m.one": "select 1", "m.gone": "select 1"})
    assert views(older) == {"m.one": 1, "m.gone": 1}
    newer = host("/b", {"m.one": "select 2"})
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda each: each.warehouse().close(), [replace(w, project="/c") for w in (newer, older) * 2]))
    assert views(older) == {"m.one": 2}
    assert views(host("/b", {"m.theirs": "select 3"}, "another project")) == {"m.one": 2, "m.theirs": 3}

    with psycopg.connect(postgres_url, autocommit=True) as database:
        database.execute("drop schema m, _tidemill cascade")
        assert views(newer) == {"m.one": 2}
        database.execute("create table store_workspace (from_files boolean)")
    with pytest.raises(TidemillError, match="a database of its own"):
        newer.warehouse()
