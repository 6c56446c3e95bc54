"""Real clients, finding their way around the warehouse."""

import subprocess
from decimal import Decimal
from pathlib import Path

import pytest
import sqlalchemy
from psycopg.conninfo import make_conninfo

from tests.support.programs import find_program

JDBC = Path("/usr/share/java/postgresql.jar")


def psql(served, *commands):
    arguments = [part for command in commands for part in ("-c", command)]
    program = [find_program("psql", "postgresql"), "-XAt", make_conninfo(**served.login()), *arguments]
    done = subprocess.run(program, capture_output=True, text=True, check=False)
    assert not done.stderr
    return done.stdout.splitlines()


def browse(served):
    assert {"raw", "sales"} <= {line.split("|")[0] for line in psql(served, r"\dn")}
    assert [line.rpartition("|")[0] for line in psql(served, r"\dt sales.*", r"\dv sales.*")] == [
        "sales|daily|table",
        "sales|orders|view",
    ]
    assert psql(served, r"\d raw.orders")[:4] == [
        "id|integer||not null|",
        "day|date||not null|",
        "amount|numeric(10,2)|||",
        "tags|text[]|||",
    ]
    assert psql(served, "select * from sales.orders order by id") == [
        '1|2027-01-04|12.50|{"a b",NULL}|Zoë',
        "2|2027-01-05|0.10||",
    ]


def reflect(served):
    engine = sqlalchemy.create_engine("postgresql+psycopg://", connect_args=served.login())
    try:
        inspector, metadata = sqlalchemy.inspect(engine), sqlalchemy.MetaData()
        assert {"raw", "sales"} <= set(inspector.get_schema_names())
        assert (inspector.get_table_names("sales"), inspector.get_view_names("sales")) == (["daily"], ["orders"])
        for schema in ("raw", "sales"):
            metadata.reflect(engine, schema, views=True)
        orders = metadata.tables["raw.orders"]
        assert [str(column.type) for column in orders.c] == ["INTEGER", "DATE", "NUMERIC(10, 2)", "ARRAY", "TEXT"]
        assert (orders.primary_key.columns.keys(), orders.comment) == (["id"], "All orders")
        with engine.connect() as db:
            assert db.scalars(sqlalchemy.select(orders.c.amount).where(orders.c.id == 2)).all() == [Decimal("0.10")]
    finally:
        engine.dispose()


def test_psql(served):
    browse(served)
    assert [line.split("|")[:2] for line in psql(served, r"\dt")] == [["raw", "orders"], ["sales", "daily"]]
    assert psql(served, r"\d daily") == ["day|date|||", "total|numeric(38,2)|||"]
    assert psql(served, r"\du")[0].startswith("member@example.com|")
    assert int(psql(served, "select current_setting('threads')")[0]) >= 1
    assert psql(served, r"\l")[0].startswith("main|")
    assert "All orders" in psql(served, r"\dt+ raw.*")[0]
    assert psql(served, r"\d+ sales.orders", r"\d+ raw.orders", r"\df", r"\di raw.*")[0].startswith("id|integer")
    assert psql(served, "select current_user, current_database()") == ["member@example.com|main"]
    columns = "select column_name, data_type from information_schema.columns where columns.table_name = 'daily'"
    assert psql(served, columns) == ["day|date", "total|numeric"]


def test_what_psql_18_asks_besides(served):
    keys = "select conname, connoinherit, coninhcount, conperiod from pg_catalog.pg_constraint where contype = 'p'"
    assert [line.partition("|")[2] for line in psql(served, keys)] == ["f|0|f"]
    assert psql(served, "select 7 in (select pg_catalog.pg_partition_ancestors('7'))") == ["t"]


def test_sqlalchemy_reflects(served):
    reflect(served)


def test_a_postgres_warehouse_answers_from_its_own_catalog(on_postgres):
    browse(on_postgres)
    reflect(on_postgres)


def test_jdbc(served):
    if not JDBC.exists():
        pytest.fail("Install Debian's libpostgresql-jdbc-java.")
    login = served.login()
    java = [find_program("java", "default-jdk-headless"), "-cp", JDBC, Path(__file__).with_name("Reader.java")]
    url = f"jdbc:postgresql://127.0.0.1:{served.port}/main"
    done = subprocess.run([*java, url, login["user"], login["password"]], capture_output=True, text=True, check=False)
    assert not done.stderr
    assert done.stdout.splitlines() == [
        "main",
        "information_schema main pg_catalog raw sales",
        "daily TABLE orders VIEW",
        "id int4 NO day date NO amount numeric YES tags _text YES note text YES",
        *("id", "", ""),
        *["1 2027-01-04 12.50"] * 2,
        "1250025000",
        "57014",
    ]
