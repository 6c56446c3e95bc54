import math
import threading
from contextlib import closing, nullcontext
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from tests.support.programs import free_port, until
from tests.support.warehouses import Shop
from tidemill.connectors.source import Fetch, Quiet
from tidemill.core.errors import TidemillError, Unreachable
from tidemill.steps.sync import fetch, manage
from tidemill.warehouse.protocol import Table, quote

ID = "c4ca4238-a0b9-2382-0dcc-509a6f75849b"
JSON = '{"a": 12345678901234567890.123}'
WIDE = "1234567.123456789012345678"
# The type, a value in SQL, what arrives, and the warning if there is one.
POSTGRES = [
    ("numeric(38,18)", WIDE, Decimal(WIDE)),
    ("numeric", "0.123456789012345678901230", Decimal("0.12345678901234567890123")),
    ("numeric", "-1200", Decimal(-1200)),
    ("numeric", "1" * 45, "1" * 45, "loaded as text"),
    ("numeric(12,2)", "'NaN'", None, "NaN or infinite"),
    ("money", "12.34", Decimal("12.34")),
    ("bigint", "9007199254740993", 9007199254740993),
    ("float8", "'infinity'", math.inf),
    ("uuid", f"'{ID}'", ID),
    ("json", f"'{JSON}'", JSON),
    ("jsonb", f"'{JSON}'", JSON),
    ("int[]", "array[1, null, 3]", [1, None, 3]),
    ("varchar(5)[]", "array['a,b', '']", ["a,b", ""]),
    ("int[]", "array[[1, 2], [3, 4]]", "[[1,2],[3,4]]"),
    ("numeric[]", "array[1.50]", "[1.50]"),
    ("timestamptz(6)", "'2024-06-01 12:00:00.123456+02'", datetime(2024, 6, 1, 10, 0, 0, 123456, UTC)),
    ("timestamp", "'2024-06-01 12:00:00.000001'", datetime(2024, 6, 1, 12, 0, 0, 1)),
    ("date", "'9999-12-31'", date.max),
    ("date", "'infinity'", date.max, "infinite or out of range"),
    ("timestamp", "'-infinity'", datetime(1, 1, 1), "infinite or out of range"),
    ("time", "'23:59:59.5'", time(23, 59, 59, 500000)),
    ("timetz", "'12:00+02'", "12:00:00+02"),
    ("interval", "'1 mon 2 days 03:00'", "1 mon 2 days 03:00:00"),
    ("inet", "'10.0.0.1'", "10.0.0.1"),
    ("int4range", "'[1,5)'", "[1,5)"),
    ("mood", "'fine'", "fine"),
    ("price", "1.25", Decimal("1.25")),
    ("pair", "row(null, null)", "(,)"),
    ("bytea", r"'\x00ff'", b"\x00\xff"),
    ("char(4)", "'ab'", "ab  "),
    ("text", "' Zoë 東京 🌊 '", " Zoë 東京 🌊 "),
]
MYSQL = [
    ("decimal(38,18)", WIDE, Decimal(WIDE)),
    ("decimal(65,30)", "1.5", Decimal("1.5")),
    ("decimal(65,0)", "1" * 45, "1" * 45, "loaded as text"),
    ("bigint", "9007199254740993", 9007199254740993),
    ("bigint unsigned", "18446744073709551615", 18446744073709551615),
    ("int unsigned", "4294967295", 4294967295),
    ("int(5) zerofill", "42", 42),
    ("tinyint(1)", "2", 2),
    ("float", "16777216", 16777216),
    ("double", "0.30000000000000004", 0.30000000000000004),
    ("bit(9)", "b'100000001'", 257),
    ("uuid", f"'{ID}'", ID),
    ("json", f"'{JSON}'", JSON),
    ("date", "'0000-00-00'", None, "1 value was no real date"),
    ("datetime", "'2026-11-00 08:00:00'", None, "1 value was no real date"),
    ("date", "'2026-02-31'", None, "1 value was no real date"),
    ("datetime(6)", "'2024-06-01 12:00:00.000001'", datetime(2024, 6, 1, 12, 0, 0, 1)),
    ("timestamp", "'2024-06-01 12:00:00'", datetime(2024, 6, 1, 10, tzinfo=UTC)),
    ("time", "'-838:59:59'", "-838:59:59"),
    ("year", "2027", 2027),
    ("enum('a','b')", "'b'", "b"),
    ("blob", "x'00ff'", b"\x00\xff"),
    ("text collate utf8mb4_bin", "' Zoë 東京 🌊 '", " Zoë 東京 🌊 "),
]
SQLITE = [
    ("integer", "9007199254740993", 9007199254740993),
    ("integer", "'n/a'", "n/a", "loads as text"),
    ("integer", "1.5", 1.5),
    ("decimal(10,2)", "19.99", Decimal("19.99")),
    ("decimal(10,2)", "19.999", 19.999),
    ("boolean", "1", True),
    ("date", "'2024-06-01'", date(2024, 6, 1)),
    ("datetime", "'2024-06-01T12:00:00.5'", datetime(2024, 6, 1, 12, 0, 0, 500000)),
    ("datetime", "'2024-06-01 12:00:00+02:00'", datetime(2024, 6, 1, 10, tzinfo=UTC)),
    ("datetime", "1717243200", 1717243200),
    ("text", "'01220'", "01220"),
    ("blob", "x'00ff'", b"\x00\xff"),
    ("", "' Zoë 東京 🌊 '", " Zoë 東京 🌊 "),
]


def round_trip(sync, cases, **options):
    sync.do(
        f"create table t (id integer, {', '.join(f'c{n} {case[0]}' for n, case in enumerate(cases))})",
        f"insert into t values (1, {', '.join(case[1] for case in cases)}), (2{', null' * len(cases)})",
    )
    sync.define(mode="merge", key="id", **options)
    warnings = sync.run().warnings
    values, nulls = sync.rows()
    for n, (case, value) in enumerate(zip(cases, values[1:], strict=True)):
        assert (str(value) if case[0] == "uuid" else value) == case[2], case
        about = [warning for warning in warnings if f".c{n}:" in warning]
        assert len(about) == len(case[3:]) and all(case[3] in warning for warning in about), case
    assert set(nulls[1:]) == {None}
    assert sync.run().rows == 0


@pytest.mark.parametrize("variant", ["table", "query", "enriched", "to postgres"])
def test_postgres_types(pg, variant):
    pg.do("create type mood as enum ('fine'); create domain price numeric(5,2); create type pair as (a int, b int)")
    if variant == "to postgres":
        pg.connections["warehouse"] = pg.connections["db"]
    options = {"query": {"query": "select * from t -- all"}, "enriched": {"enrich": "select * from extract"}}
    round_trip(pg, POSTGRES, **options.get(variant, {}))
    with closing(pg.mill.workspace.warehouse()) as warehouse:
        types = [kind.lower() for kind in warehouse.columns(Table("raw", "t")).values()]
    assert types[9:11] == ["uuid", "json"]


def test_mysql_types(my):
    my.do("set sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+02:00'")
    round_trip(my, MYSQL)
    assert my.mill.sql("select typeof(c13) as kind from raw.t limit 1") == [{"kind": "DATE"}]


def test_sqlite_types(lite):
    round_trip(lite, SQLITE)


def test_an_odd_value_in_the_last_row_changes_no_other(lite):
    lite.do(
        "create table t (id integer, at datetime)",
        """insert into t with recursive n(i) as (select 1 union all select i + 1 from n where i < 500)
        select i, '2026-03-01T10:00' from n""",
        "insert into t values (501, 'soon')",
    )
    lite.define()
    assert lite.run().rows == 501
    assert lite.rows("distinct t.at") == [("2026-03-01T10:00",), ("soon",)]


def test_a_source_can_be_tested_listed_and_previewed(each_source):
    sync = each_source
    sync.do("create table t (id bigint, v text)", "insert into t values (9007199254740993, 'a'), (2, 'b')")
    sync.define()
    workspace = sync.mill.workspace
    with closing(workspace.connect("db", "source")) as source:
        assert source.test().endswith("1 table")
        assert source.tables() == ["t"]
        assert list(source.columns("t", sync.step.table)) == ["id", "v"]
    assert manage.preview(workspace, "db", "t", {"exclude": "v"}, limit=1).to_pylist() == [{"id": 9007199254740993}]
    with pytest.raises(TidemillError, match=r"'db' has no table 'tt'.*Did you mean 't'"):
        manage.preview(workspace, "db", "tt")
    with pytest.raises(TidemillError, match=r"'db' .*nope"):
        manage.preview(workspace, "db", "t", {"query": "select nope from t"})


def test_a_query_cannot_change_its_source(pg):
    pg.do("create sequence s")
    pg.define(query="select nextval('s')")
    with pytest.raises(TidemillError, match="read-only"):
        pg.run()


def test_a_source_that_fails_halfway_leaves_the_old_rows(pg):
    pg.do("create table t as select 0 as n")
    pg.define(query="select 1 / (400000 - n * i) as v, repeat('x', 50) from t, generate_series(1, 400001 * n + 5) i")
    pg.run()
    pg.do("update t set n = 1")
    with pytest.raises(TidemillError, match="'db' refused: division by zero"):
        pg.run()
    assert len(pg.rows()) == 5


def test_a_lost_connection_is_ridden_out(pg, monkeypatch):
    monkeypatch.setattr(fetch, "PAUSES", (0,))
    pg.do("create table t as select 1 as n")
    pg.define(query="select case when n = 1 then pg_terminate_backend(pg_backend_pid()) end as v from t")
    monkeypatch.setattr(fetch.time, "sleep", lambda seconds: pg.do("update t set n = 2"))
    ran = pg.run()
    assert ran.rows == 1
    assert any("did not answer" in line for line in ran.lines)


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_a_server_that_is_down_is_unreachable(lite, kind, monkeypatch):
    monkeypatch.setattr(fetch, "PAUSES", ())
    lite.connections["db"] = {"kind": kind, "url": f"{kind}://user:secret@127.0.0.1:{free_port()}/shop"}
    lite.define()
    with pytest.raises(Unreachable, match="'db' did not answer") as caught:
        lite.run()
    assert "secret" not in str(caught.value)


def test_stopping_ends_the_query_in_the_database(each_source):
    sync = each_source
    sync.do("create table t (id integer)", f"insert into t values {', '.join(['(1)'] * 300)}")
    sync.define(query="select sum(a.id + b.id + c.id + d.id + e.id) as n from t a, t b, t c, t d, t e")
    report, errors = Quiet(), []

    def read(source):
        try:
            list(source.fetch(Fetch("t", sync.step.table, report)))
        except TidemillError as error:
            errors.append(str(error))

    stoppers = []
    report.on_stop = lambda stopper: nullcontext(stoppers.append(stopper))
    with closing(sync.mill.workspace.connect("db", "source")) as source:
        threading.Thread(target=read, args=[source], daemon=True).start()
        until(lambda: errors or (stoppers and stoppers[0]()))
    assert "cancel" in errors[0] or "interrupt" in errors[0]


def test_a_type_made_after_the_first_sync_is_read(pg):
    pg.do("create table t as select 1 as id")
    pg.define(query="select * from t")
    pg.run()
    pg.do("create type mood as enum ('fine'); alter table t add m mood default 'fine', add ms mood[] default '{fine}'")
    pg.run()
    assert pg.rows() == [(1, "fine", '["fine"]')]


def test_a_server_on_windows_is_not_asked_for_a_check_that_it_would_refuse(pg):
    pg.do(
        "create function public.version() returns text return 'PostgreSQL 16.4, compiled by Visual C++ build 1940'",
        f"alter database {pg.session.info.dbname} set search_path = public, pg_catalog",
    )
    pg.define(query="select current_setting('client_connection_check_interval') as every")
    pg.run()
    assert pg.rows() == [("0",)]


def test_tls_that_a_mysql_url_asks_for_is_never_passed_over(my, monkeypatch):
    monkeypatch.setattr(fetch, "PAUSES", ())
    url = my.connections["db"]["url"]
    for option in ("ssl-mode=REQUIRED", "sslMode=VERIFY_IDENTITY", "ssl=true", "ssl=verify"):
        my.connections["db"]["url"] = f"{url}?{option}"
        my.define(query="select 1 as n")
        with pytest.raises(TidemillError, match="SSL is required"):
            my.run()
    my.connections["db"]["url"] = f"{url}?ssl-ca=ca.pem"
    with pytest.raises(TidemillError, match="cannot honour 'ssl-ca'"):
        my.define()


def test_names_stay_names(each_source):
    sync, name = each_source, 'it\'s "50%" $slot; `x`'
    quoted = "`" + name.replace("`", "``") + "`" if sync.connections["db"]["kind"] == "mysql" else quote(name)
    sync.do(f"create table t ({quoted} varchar(20))", "insert into t values ('o''clock')")
    sync.define(mode="merge", key=name, cursor=name)
    sync.run()
    sync.do("insert into t values ('z')")
    assert sync.run().rows == 1
    assert sync.mill.sql("select * from raw.t order by 1") == [{name: "o'clock"}, {name: "z"}]


def test_a_mapping_on_mysql_is_cached_in_the_warehouse(my):
    my.do(
        "create table `order` (day date, amount decimal(20, 2))",
        "insert into `order` values ('2026-03-01', 1), ('2026-03-05', 1)",
    )
    shop = Shop(my.mill, my.connections)
    mapping = {"kind": "mapping", "connection": "db", "sql": "select * from `order` where day like '2%'; # all"}
    shop.define({"sales.daily": mapping | {"cache": {"partition": "day", "lookback": "1d"}}})
    assert shop.build().rows == 2
    my.do("update `order` set amount = 9007199254740993.01")
    assert shop.build(trigger="schedule").rows == 1
    assert shop.rows("select amount from sales.daily order by day") == [(1,), (Decimal("9007199254740993.01"),)]
