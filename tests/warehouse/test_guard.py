import sqlite3
from contextlib import closing

import pytest

from tests.support.steps import Mill
from tidemill.core.errors import Forbidden, TidemillError
from tidemill.home import Home
from tidemill.warehouse import launch
from tidemill.warehouse.client import DuckDBWarehouse

QUERIES = [
    "select * from read_csv('{csv}')",
    "select * from '{csv}'",
    "select * from query_table('{csv}')",
    "select * from glob('{folder}/*')",
    "select * from read_blob('{state}')",
    "select * from read_duckdb('{other}')",
    "select * from '{other}'",
    "select * from read_blob('{own}')",
    "select * from system.main.\"READ_BLOB\" /* */ ('{own}.wal')",
    "select * from read_blob\u00a0('{own}')",
    "select (select size from read_text('{own}'))",
    "select * from query('select * from read_blob(''{own}'')')",
    "select * from query('select * from read_' || 'blob(''{own}'')')",
    "select * from json_execute_serialized_sql(json_serialize_sql('select 1'))",
    "describe select * from read_blob('{own}')",
    "with x as (copy (select 1) to '{out}') select 1",
    "with x as materialized (copy (select 1) to '{scratch}/made.csv') select 1",
    "select * from enable_logging()",
]
STATEMENTS = [
    "copy (select 1) to '{out}'",
    "copy kept to '{scratch}/made.csv'",
    "explain analyze copy kept to '{scratch}/made.csv'",
    "copy kept from '{csv}'",
    "export database '{scratch}/made'",
    "attach '{other}' as other",
    "attach '{scratch}/made.duckdb'",
    "attach '{state}' (type sqlite)",
    "set enable_external_access = true",
    "set global TimeZone = 'Asia/Tokyo'",
    "set memory_limit = '100GB'",
    "pragma enable_profiling",
    "load json",
    "create secret s (type http)",
    "create macro peek() as table select * from read_blob('{own}')",
    "create view peek as select * from read_blob('{own}')",
    "call read_blob('{own}')",
    "prepare p as copy kept to '{scratch}/made.csv'",
]


@pytest.fixture(scope="module")
def setting(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    mill, home = Mill(folder), Home(folder)
    mill.define("")
    (folder / "private.csv").write_text("a\n1\n")
    with closing(sqlite3.connect(home.database)) as state:
        state.execute("create table secrets (a)")
    with closing(DuckDBWarehouse(launch.Address(home, 2), "UTC")) as other:
        other.script("create table theirs as select 1")
    launch.stop(home, 2)
    paths = {
        "folder": folder,
        "csv": folder / "private.csv",
        "out": folder / "made.csv",
        "state": home.database,
        "own": home.warehouse(1),
        "other": home.warehouse(2),
        "scratch": launch.Address(home, 1).scratch,
    }
    with closing(mill.workspace.warehouse()) as warehouse:
        warehouse.script("create table kept as select 1 as a")
        yield warehouse, paths
    launch.stop(home, 1)


@pytest.mark.parametrize("template", QUERIES + STATEMENTS)
def test_no_sql_reaches_a_file_or_a_setting(setting, template):
    warehouse, paths = setting
    sql = template.format(**paths)
    attempts = [warehouse.read, warehouse.script]
    if template in QUERIES:  # as a model's SQL, inside a statement of Tidemill's
        attempts.append(lambda query: warehouse.execute(f"create table built as select * from ({query})"))
    for attempt in attempts:
        with pytest.raises(TidemillError) as refusal:
            attempt(sql)
        assert isinstance(refusal.value, Forbidden) or "Permission Error" in str(refusal.value)
    assert not list(paths["folder"].rglob("made*"))


def test_ordinary_sql_is_not_mistaken_for_that(setting):
    warehouse, _ = setting
    warehouse.script(
        """create schema s; create table s.query (copy int, "read_csv" text default 'read_csv(1)');
        insert into s.query (copy) values (1); -- read_text('x')
        create macro twice(x) as x * 2; set variable n = 3; comment on table s.query is 'copy';
        create table s.wide as pivot s.query on copy using count(*)"""
    )
    assert warehouse.script("checkpoint") is None
    for sql in [
        "select (copy), twice(copy) from s.query where read_csv glob 'read*'",
        "from query('select * from kept'), query_table('kept') b, range(1), unnest([1])",
        "with recursive r(n) as (select 1 union all select n + 1 from r where n < 3) from r",
        "pivot kept on a in (1) using count(*)",
        "summarize kept",
        "show all tables",
        "select * from information_schema.columns",
    ]:
        assert warehouse.read(sql).read_all().num_rows


def test_a_read_on_postgres_reaches_no_file(mill, postgres_url, tmp_path):
    mill.define(f"connections: {{warehouse: {{kind: postgres, url: '{postgres_url}'}}}}")
    for sql in [
        "select pg_read_file('PG_VERSION')",
        "select * from pg_catalog.\"pg_ls_dir\" /* /* */ */ ('.')",
        "select lo_import('PG_VERSION')",
        "select query_to_xml('select 1', true, true, '')",
        "select set_config('statement_timeout', '0', false)",
        f"copy (select 1) to '{tmp_path}/made.csv'",
    ]:
        with pytest.raises(Forbidden):
            mill.sql(sql)
