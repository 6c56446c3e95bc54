"""Who gets in, what they may do, and how work is stopped."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import psutil
import psycopg
import pytest
from psycopg import errors

from tests.support.programs import until

ENDLESS = "select max(hash(range)) from range(1000000000000)"


def test_signing_in(served):
    wrong = [{"password": "tm_no"}, {"user": "admin@example.com"}]
    for options in wrong:
        with pytest.raises(psycopg.OperationalError, match="API token"):
            served.connect(**options)
    with pytest.raises(psycopg.OperationalError, match="one of: main"):
        served.connect(dbname="postgres")
    certificate = served.project.folder / ".tidemill" / "sql.crt"
    with served.connect(user="Member@example.com", sslmode="verify-full", sslrootcert=certificate) as db:
        assert db.pgconn.ssl_in_use
        assert db.execute("show time zone").fetchall() == [("Europe/Amsterdam",)]


@pytest.mark.parametrize("table", ["apitoken", "membership"])
def test_access_ends_at_the_next_statement(served, table):
    (row,) = served.project.state(f"select * from store_{table} where user_id = 1")
    with served.connect("admin") as db:
        db.execute("select 1")
        served.project.state(f"delete from store_{table} where user_id = 1")
        try:
            with pytest.raises((errors.InvalidPassword, errors.InvalidCatalogName)):
                db.execute("select 1")
        finally:
            served.project.state(f"insert into store_{table} values ({', '.join('?' * len(row))})", *row)
        assert db.closed


def test_members_only_read(served):
    secret = served.project.write("secret.csv", "a\n1\n")
    refused = [
        *("delete from raw.orders", "select 1; delete from raw.orders", "refresh cache sales.daily"),
        *("explain analyze delete from raw.orders", f"from read_csv('{secret}')", f"from '{secret}'"),
        f"select * from pg_class, pg_catalog.read_text('{secret}')",
        f"with x as (copy (select 1) to '{secret}') select 1",
    ]
    with served.connect() as db:
        for sql in refused:
            with pytest.raises(errors.InsufficientPrivilege):
                db.execute(sql)
        assert db.execute("select count(*) from raw.orders").fetchone() == (2,)
    assert secret.read_text() == "a\n1\n"


def test_an_admins_writes_are_model_runs(served):
    with served.connect("admin") as db:
        notices = []
        db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        assert db.execute("create table notes (n int, note text)").statusmessage == "CREATE TABLE"
        assert db.execute("insert into notes values (%s, %s)", [1, "it's"]).rowcount == 1
        run = served.project.get("/runs")[0]
        assert (run["door"], run["started_by"], run["rows"]) == ("pgwire", "admin@example.com", 1)
        assert run["sql"] == "insert into notes values (('1'::int2), 'it''s')"
        assert notices[-1] == f"Run {run['id']} succeeded · 1 row"
        with pytest.raises(errors.DataException):
            db.execute("begin; delete from notes; insert into notes values ('x', ''); commit")
        with pytest.raises(errors.ActiveSqlTransaction), db.transaction():
            db.execute("delete from notes")
        assert db.execute("from notes").fetchall() == [(1, "it's")]
        assert db.execute("refresh cache sales.daily").statusmessage == "REFRESH CACHE"
        db.execute("set time zone 'Asia/Tokyo'")
        assert notices[-1] == "timezone cannot be set here. It stays Europe/Amsterdam."


def test_errors_give_the_line_and_leave_the_session_usable(served):
    with served.connect(autocommit=False) as db:
        with pytest.raises(errors.UndefinedColumn, match="line 3"):
            db.execute("-- first\nselect 1,\n nope from raw.orders where id = %s", [1])
        with pytest.raises(errors.SyntaxError, match="not closed"):
            db.execute("select 'a")
        with pytest.raises(errors.ProgramLimitExceeded):
            db.execute("select %s", ["x" * 1_100_000])
        db.rollback()
        with db.pipeline():
            cursors = [db.execute("select %s + 1", [n], prepare=True) for n in range(3)]
        assert [cursor.fetchone() for cursor in cursors] == [(1,), (2,), (3,)]
        with db.cursor("named") as cursor:
            cursor.execute("from range(%s)", [100_000])
            assert cursor.fetchmany(2) == [(0,), (1,)]
            assert len(cursor.fetchall()) == 99_998


@pytest.mark.parametrize(("role", "sql"), [("member", ENDLESS), ("admin", f"create table never as {ENDLESS}")])
def test_cancel(served, role, sql):
    with served.connect(role) as db:
        with ThreadPoolExecutor() as threads:
            query = threads.submit(db.execute, sql)
            while not wait([query], 0.3).done:  # one that comes before the query is lost, as in PostgreSQL
                db.cancel_safe()
        assert isinstance(query.exception(), errors.QueryCanceled)
        assert db.execute("select 1").fetchone() == (1,)
    assert role == "member" or served.project.get("/runs")[0]["status"] == "cancelled"


def test_a_query_stops_when_its_client_leaves(served):
    db = served.connect()
    db.execute("select 1")
    [warehouse] = served.project.processes("tidemill.warehouse.server")
    db.pgconn.send_query(ENDLESS.encode())
    until(lambda: warehouse.cpu_percent(0.2) > 20)
    db.close()
    until(lambda: warehouse.cpu_percent(0.2) < 5)


def test_a_large_result_streams_in_flat_memory(served):
    server = psutil.Process(served.project.server.pid)
    with served.connect() as db:
        sizes = []
        rows = db.cursor().stream("select range, repeat('x', 500) from range(1000000)", size=10_000)
        for count, _ in enumerate(rows, 1):
            if count % 100_000 == 0:
                sizes.append(server.memory_info().rss)
    assert len(sizes) == 10
    assert max(sizes) - sizes[0] < 100e6


def test_connections_are_limited(served):
    with ExitStack() as held:
        for _ in range(100):
            held.enter_context(served.connect(sslmode="disable"))
        with pytest.raises(psycopg.OperationalError, match="100 connections"):
            served.connect()


def test_a_cursor_that_failed_does_not_seem_to_have_ended(served):
    with served.connect() as client:
        late = "select 1 from range(3000001) where if(range < 3000000, true, error('late'))"
        client.execute(f"declare rows cursor with hold for {late}")
        with pytest.raises(psycopg.Error, match="late"):
            client.execute("fetch all from rows")
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="has failed"):
            client.execute("fetch all from rows")
