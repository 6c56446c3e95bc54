"""Each step runs on a new host, which has nothing but the storage and the databases."""

import json
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec
import pytest

from tests.support.inboxes import mail_server
from tests.support.steps import Mill
from tests.support.syncs import Syncing
from tidemill.core.errors import TidemillError, Unreachable
from tidemill.core.masking import Masker
from tidemill.home import Home
from tidemill.steps import log, shared_log
from tidemill.steps.index.search import Searcher
from tidemill.steps.index.shared import SharedGenerations
from tidemill.steps.log import read_log
from tidemill.steps.shared_log import SharedLog
from tidemill.steps.sync.manage import view_cursor
from tidemill.storage import storage_of


class Roaming(Mill):
    # If set, steps stay on this host.
    host = None

    def new_host(self):
        (home := Home(Path(tempfile.mkdtemp(dir=self.folder)))).create()
        return home

    def _step(self, step, ran, order):
        self.workspace = msgspec.structs.replace(self.workspace, project=str((self.host or self.new_host()).project))
        return super()._step(step, ran, order)

    def change(self, sql):
        with closing(self.workspace.warehouse()) as warehouse:
            warehouse.script(sql)


@pytest.fixture
def hosts(in_bucket, tmp_path):
    return Roaming(tmp_path)


@pytest.fixture
def warehouse(postgres_url):
    return {"warehouse": {"kind": "postgres", "url": postgres_url}}


@pytest.fixture
def sync(hosts, warehouse):
    with closing(sqlite3.connect(path := hosts.folder / "source.db", isolation_level=None)) as session:
        sync = Syncing(hosts, {"kind": "sqlite", "path": str(path)}, session, warehouse)
        sync.do("create table t (id integer primary key, v text, n integer, day date)")
        sync.do("insert into t select value, 'old', value, '2026-03-0' || value from json_each('[1, 2, 3, 4, 5]')")
        yield sync


def test_extracts_keys_and_enriched_rows_reach_the_transfer(sync, in_bucket):
    sync.define(mode="merge", key="id", cursor="n", enrich="select id, n, upper(v) as v from extract")
    sync.run()
    sync.do("delete from t where id = 2", "update t set v = 'new', n = 9 where id = 1")
    ran = sync.run()
    assert sync.rows("id, v") == [(1, "NEW"), (3, "OLD"), (4, "OLD"), (5, "OLD")]
    stored = sorted(Path(key).name for key in in_bucket.files(f"jobs/1/runs/{ran.id}/"))
    assert stored == ["t.enriched.parquet", "t.keys.parquet", "t.parquet"]


def test_each_day_arrives(sync):
    sync.define(mode="by_day", day="day")
    assert len(sync.run().results["t.fetch"].extracts) == len(sync.rows()) == 5


def test_a_refetch_finds_the_old_runs_rows(sync):
    sync.define(mode="append", cursor="n")
    old = sync.run()
    sync.do("update t set v = 'new'")
    sync.refetch(old)
    assert sync.rows("v") == [("new",)] * 5


def test_neither_an_earlier_attempts_copy_nor_its_late_write_is_loaded(sync, hosts):
    sync.define()
    hosts.host = first = hosts.new_host()
    ran = sync.run(only=["t.fetch"])
    hosts.host = None
    sync.do("update t set v = 'new'")
    newer = sync.run(only=["t.fetch"], again=ran).results["t.fetch"]
    sync.do("update t set v = 'late'")
    sync.run(only=["t.fetch"], again=ran, attempt=1)
    ran.results["t.fetch"], hosts.host = newer, first
    sync.run(only=["t.enrich", "t.transfer"], again=ran)
    assert sync.rows("v") == [("new",)] * 5


def test_a_cursor_never_passes_an_extract_that_was_not_stored(sync, in_bucket):
    sync.options = {"to": []}
    sync.define(mode="append", cursor="n")
    with in_bucket.server.refusing(lambda method, query: method == "PUT"), pytest.raises(TidemillError, match="write"):
        sync.run()
    assert view_cursor(sync.mill.workspace, sync.step)[0].cursor is None
    assert sync.run().results["t.fetch"].rows == 5


def test_a_report_is_sent_and_sent_again_from_any_host(hosts, warehouse, in_bucket):
    with mail_server() as inbox:
        mail = {"kind": "smtp", "url": inbox.url, "sender": "r@example.com"}
        deliver = {"query": "select 1 as n", "to": {"via": "mail", "address": "a@example.com"}}
        hosts.define(json.dumps({"connections": warehouse | {"mail": mail}, "jobs": {"r": {"deliver": deliver}}}))
        run = partial(hosts.run, "r", slot=datetime.now(UTC))
        ran = run()
        send = list(ran.results)[1:]
        with in_bucket.server.outage(), pytest.raises(Unreachable, match="The storage at s3://"):
            run(only=send, again=ran)
        run(only=send, again=ran)
        run(again=ran)
    assert [next(each.iter_attachments()).get_content() for each in inbox.messages] == ['\ufeff"n"\n1\n'] * 3
    first, again, rendered_again = (message["Message-ID"] for message in inbox.messages)
    assert first == again != rendered_again


@pytest.fixture
def index(hosts, warehouse):
    job = {"index": {"query": "select * from people", "key": "id", "text": ["name"]}}
    hosts.define(json.dumps({"connections": warehouse, "jobs": {"find": job}}))
    hosts.change("create table people as select n as id, 'person ' || n as name from generate_series(1, 50) n")
    hosts.run("find")
    return hosts


def found(home, text):
    return Searcher(SharedGenerations(home, 1).current()).search(text, {}, 10, 0).total


def test_an_index_is_updated_and_searched_anywhere_and_stays_small(index, in_bucket):
    reader, sizes = index.new_host(), []
    for name in ("anna", "bert", "cleo", "emil"):
        index.change(f"update people set name = '{name}' where id = 1")
        assert index.run("find").rows == 1
        in_bucket.server.requests.clear()
        assert (found(reader, name), found(reader, "person")) == (1, 49)
        sizes.append((len(in_bucket.files()), len(list(reader.state.rglob("*")))))
    assert not [path for _, path in in_bucket.server.requests if "/000000000001-" in path], "it has those already"
    assert sizes[-1] == sizes[-2]
    assert found(index.new_host(), "emil") == 1


@pytest.mark.parametrize("newer_builds", [1, 3])
def test_a_build_that_wakes_late_does_not_replace_a_newer_one(index, monkeypatch, newer_builds):
    publish = SharedGenerations.publish

    def frozen(generations, draft):
        monkeypatch.setattr(SharedGenerations, "publish", publish)
        for _ in range(newer_builds):
            index.change("update people set name = 'newer' where id = 1")
            index.run("find")
        publish(generations, draft)

    index.change("update people set name = 'older' where id = 1")
    monkeypatch.setattr(SharedGenerations, "publish", frozen)
    index.run("find")
    assert (found(index.new_host(), "newer"), found(index.new_host(), "older")) == (1, 0)
    assert index.run("find").rows == 0


@contextmanager
def log_on(home, resumed=False):
    written = SharedLog(storage_of(home), home.log(1, 1, 0, 1), Masker([]), resumed=resumed)
    yield written
    written.close(30)


def lines(home):
    return [
        line.partition("Z OUT ")[2] or line for line in read_log(storage_of(home), home.log(1, 1, 0, 1)).splitlines()
    ]


def test_a_log_costs_requests_only_when_it_changes(hosts, in_bucket, monkeypatch):
    monkeypatch.setattr(shared_log, "PUBLISH_EVERY", 60)
    (requests := in_bucket.server.requests).clear()
    for resumed in (False, True):
        with log_on(hosts.new_host(), resumed):
            pass
    assert requests == []
    with log_on(hosts.new_host()) as written:
        written.write("OUT", "one")
        written.publish()
        written.publish()
    assert [method for method, _ in requests] == ["PUT"]


def test_a_log_goes_on_across_hosts_and_parts(hosts, monkeypatch):
    monkeypatch.setattr(log, "PART_BYTES", 60)
    one, other = hosts.new_host(), hosts.new_host()
    for turn, home in enumerate((one, other, one)):
        with log_on(home, resumed=turn > 0) as written:
            for number in range(3):
                written.write("OUT", f"{turn}.{number}")
    assert lines(hosts.new_host()) == ["0.0", "0.1", log.GAP, "2.0", "2.1", "2.2"]


def test_lines_that_the_storage_missed_follow_later_and_never_replace_earlier_ones(hosts, in_bucket):
    with log_on(hosts.new_host()) as written, in_bucket.server.refusing(lambda *_: True):
        written.write("OUT", "one")
        written.publish()
        assert in_bucket.server.requests[-1][0] == "PUT"
    with in_bucket.server.refusing(lambda method, _: method != "PUT"), log_on(hosts.new_host(), True) as written:
        written.write("OUT", "two")
    assert lines(hosts.new_host()) == ["one"]
