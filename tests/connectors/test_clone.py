"""With TIDEMILL_DEV. The test's own servers stand in for those on other machines."""

import json

import psycopg
import pytest

from tests.support.inboxes import web_server
from tidemill.connectors import clone
from tidemill.core.errors import Forbidden
from tidemill.home import Home
from tidemill.spec.connections.base import parse_connection


@pytest.fixture(autouse=True)
def in_development(monkeypatch):
    monkeypatch.setenv("TIDEMILL_DEV", "1")


@pytest.fixture
def far(monkeypatch):
    monkeypatch.setattr(clone, "is_loopback", lambda host: False)


@pytest.mark.parametrize(
    ("kind", "url", "foreign"),
    [
        ("postgres", "postgresql://me:pw@localhost:5432/db", False),
        ("postgres", "postgresql://[::1]/db", False),
        ("postgres", "postgresql:///db?host=/run/postgresql", False),
        ("postgres", "postgresql://db.example.com/db", True),
        ("postgres", "postgresql://localhost:5432,db.example.com/db", True),
        ("postgres", "postgresql:///db?host=db.example.com", True),
        ("spark", "sc://127.0.0.1:15002", False),
        ("spark", "sc://spark.example.com/;token=abcd", True),
        ("files", "s3://bucket", True),
    ],
)
def test_what_is_on_another_machine(tmp_path, kind, url, foreign):
    assert clone.is_foreign("it", parse_connection({"kind": kind, "url": url}), Home(tmp_path)) is foreign


def test_a_clone_reads_the_real_systems_and_writes_only_to_its_own(
    mill, far, postgres_url, tmp_path_factory, monkeypatch
):
    share = tmp_path_factory.mktemp("share")
    connections = {"db": {"kind": "postgres", "url": postgres_url}, "share": {"kind": "files", "path": str(share)}}
    tables = {"t": {"query": "select 1 as n"}}
    jobs = {to: {"sync": {"from": "db", "to": to, "tables": tables}} for to in connections}
    mill.define(json.dumps({"connections": connections, "jobs": jobs}))
    assert mill.run("share").rows == 1
    assert (list(share.iterdir()), (mill.folder / ".tidemill/outbox/share/raw/t.parquet").exists()) == ([], True)
    with psycopg.connect(postgres_url, autocommit=True) as db:
        with pytest.raises(Forbidden, match="set TIDEMILL_DEV_OWN=db"):
            mill.run("db")
        assert db.execute("select nspname from pg_namespace where nspname in ('raw', '_tidemill')").fetchall() == []
        monkeypatch.setenv(clone.OWN, "other, db")
        mill.run("db")
        assert db.execute("select n from raw.t").fetchall() == [(1,)]


def test_a_clone_calls_no_other_machine(mill, far, monkeypatch):
    with web_server() as server:
        mill.define(json.dumps({"jobs": {"job": {"steps": {"it": {"http": server.url}}}}}))
        assert "TIDEMILL_DEV is set" in mill.run("job").results["it"].skipped
        assert server.requests == []
        monkeypatch.setenv(clone.OWN, "127.0.0.1")
        mill.run("job")
    assert len(server.requests) == 1
