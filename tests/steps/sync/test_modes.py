from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import psycopg
import pyarrow.parquet as pq
import pytest

from tidemill.core.errors import Conflict, Forbidden, TidemillError
from tidemill.steps.sync import manage

MERGE = {"mode": "merge", "key": "id", "cursor": "at"}
APPEND = {"mode": "append", "cursor": "at"}
BY_DAY = {"mode": "by_day", "day": "at"}


def table(sync, *rows):
    sync.do("create table t (id integer primary key, v varchar(20), at timestamp null)")
    add(sync, *rows)


def add(sync, *rows):
    for number, value, at in rows:
        sync.do(f"insert into t values ({number}, '{value}', '2026-03-{at if ' ' in at else f'01 {at}'}:00')")


def test_replace_follows_the_source_but_not_to_nothing(each_target):
    sync = each_target
    table(sync, (1, "a", "10:00"), (2, "b", "10:00"))
    sync.define()
    ran = sync.run()
    assert (ran.rows, ran.results["t.transfer"].output["replaced"]) == (2, "all")
    assert ran.results["t.enrich"].skipped
    sync.do("delete from t where id = 1")
    sync.run()
    sync.do("delete from t")
    with pytest.raises(TidemillError, match=r"is empty, so raw.t keeps its old rows"):
        sync.run()
    assert sync.rows("id") == [(2,)]
    sync.define(allow_empty=True)
    sync.run()
    assert sync.rows() == []


def test_merge_takes_ties_and_late_commits_and_counts_only_changes(each_source):
    sync = each_source
    table(sync, (1, "a", "09:00"), (2, "b", "10:01"))
    sync.define(**MERGE, lookback="5m", deletes="keep")
    assert [sync.run().rows, sync.run().rows] == [2, 0]
    add(sync, (3, "tie", "10:01"), (4, "late", "10:00"))
    ran = sync.run()
    assert (ran.rows, ran.results["t.fetch"].rows) == (2, 3)
    sync.do("delete from t where id in (2, 3)")
    assert sync.run().rows == 0
    assert manage.view_cursor(sync.mill.workspace, sync.step)[0].cursor.startswith("2026-03-01 10:01:00")
    assert sync.rows("v", "id") == [("a",), ("b",), ("tie",), ("late",)]


def test_merge_mirrors_deletes_and_compares_keys_only_when_counts_differ(each_source):
    sync = each_source
    table(sync, (1, "a", "09:00"), (2, "b", "09:30"), (3, "c", "10:00"))
    sync.define(**MERGE)
    sync.run()
    add(sync, (4, "d", "10:05"))
    assert sync.run().results["t.fetch"].output["keys"] is None
    sync.do("delete from t where id = 1")
    add(sync, (5, "e", "10:06"))
    assert sync.run().results["t.transfer"].output["deleted"] == 1
    # The count stays the same, and the new row is far behind the cursor.
    sync.do("delete from t where id = 2")
    add(sync, (6, "f", "01:00"))
    assert "1 row appeared behind the cursor" in sync.run().warnings[0]
    assert sync.rows("id") == [(3,), (4,), (5,), (6,)]


def test_deletes_can_be_marked_and_undone(each_target):
    sync = each_target
    table(sync, (1, "a", "09:00"), (2, "b", "10:00"))
    sync.define(**MERGE, deletes="mark")
    sync.run()
    sync.do("delete from t where id = 1")
    assert [sync.run().rows, sync.run().rows] == [1, 0]
    assert sync.rows("id, _deleted_at is null as live") == [(1, False), (2, True)]
    add(sync, (1, "a", "09:00"))
    sync.run()
    assert sync.rows("id, _deleted_at is null as live") == [(1, True), (2, True)]


def test_losing_most_of_a_table_fails_unless_allowed(each_target):
    sync = each_target
    table(sync, *((number, "a", "10:00") for number in range(30)))
    sync.define(**MERGE)
    sync.run()
    sync.do("delete from t where id > 4")
    with pytest.raises(TidemillError, match="25 of the 30 rows"):
        sync.run()
    assert len(sync.rows()) == 30
    sync.define(**MERGE, allow_mass_delete=True)
    sync.run()
    assert len(sync.rows()) == 5


def test_the_newest_row_of_a_key_wins_and_a_null_key_fails(each_target):
    sync = each_target
    table(sync, (1, "a", "10:00"), (2, "a", "09:00"), (3, "b", "09:00"), (4, "b", "09:00"))
    sync.define(mode="merge", key="v", cursor="at")
    sync.run()
    assert sync.rows("id") == [(1,), (4,)]
    sync.do("insert into t values (5, null, '2026-03-02 00:00:00')")
    with pytest.raises(TidemillError, match="no value in the key 'v'"):
        sync.run()


def test_rows_without_a_cursor_or_from_the_future_hide_no_change(lite):
    table(lite, (1, "a", "10:00"))
    lite.do("insert into t values (2, 'b', null), (3, 'c', '2999-01-01 00:00:00')")
    lite.define(**MERGE)
    lite.run()
    lite.do("update t set v = 'x', at = '2026-03-01 11:00:00' where id = 1", "update t set v = 'y' where id = 2")
    assert lite.run().rows == 2


def test_an_open_transaction_holds_the_cursor_back(pg):
    pg.do("create table t (id int primary key, v text, at timestamptz default now())", "insert into t values (1), (2)")
    pg.define(**MERGE)
    with psycopg.connect(pg.connections["db"]["url"]) as slow:
        slow.execute("update t set v = 'late', at = now() where id = 1")
        pg.do("update t set at = now() where id = 2")
        pg.run()
    pg.run()
    assert pg.rows("v", "id") == [("late",), (None,)]


def test_a_zoneless_cursor_is_never_shifted(pg):
    pg.do(f"alter database {pg.session.info.dbname} set timezone = 'America/Los_Angeles'")
    pg.project = {"workspace": {"timezone": "Asia/Tokyo"}}
    table(pg, (1, "a", "09:00"), (2, "b", "10:00"))
    pg.define(**MERGE, deletes="keep")
    pg.run()
    add(pg, (3, "c", "10:01"))
    ran = pg.run()
    assert (ran.rows, ran.results["t.fetch"].rows) == (1, 2)
    assert pg.rows("t.at")[-1] == (datetime(2026, 3, 1, 10, 1),)


def test_append_keeps_repeated_rows_but_adds_none_twice(each_target):
    sync = each_target
    sync.do("create table t (id integer, v text, at timestamp)")
    add(sync, (1, "a", "10:00"), (1, "a", "10:00"))
    sync.define(**APPEND)
    assert [sync.run().rows, sync.run().rows] == [2, 0]
    add(sync, (1, "a", "10:00"), (2, "b", "10:00"))
    assert sync.run().rows == 2
    manage.reset_cursor(sync.mill.workspace, sync.step)
    assert sync.run().rows == 0
    assert len(sync.rows()) == 4


@pytest.mark.parametrize("options", [APPEND, {"mode": "append"}])
def test_a_refetch_replaces_what_an_append_added(each_target, options):
    sync = each_target
    table(sync, (1, "a", "09:00"))
    sync.define(**options)
    sync.run()
    add(sync, (2, "wrong", "10:00"))
    old = sync.run()
    before = sync.rows("v")
    sync.do("update t set v = 'right' where id = 2")
    sync.refetch(old)
    assert sync.rows("v") == [*before[:-1], ("right",)]


def test_by_day_replaces_the_days_fetched(each_target):
    sync = each_target
    table(sync, (1, "a", "01 10:00"), (2, "b", "02 10:00"), (3, "c", "02 23:59"))
    sync.define(**BY_DAY)
    extracts = sync.run().results["t.fetch"].extracts
    assert [(e.day, e.rows) for e in extracts] == [(date(2026, 3, 1), 1), (date(2026, 3, 2), 2)]
    sync.do("delete from t where id in (1, 2)")
    add(sync, (4, "d", "03 00:00"))
    ran = sync.run()
    assert (ran.rows, ran.results["t.transfer"].output["replaced"]) == (1, ["2026-03-02", "2026-03-03"])
    assert sync.rows("id") == [(1,), (3,), (4,)]
    days = {"interval_start": datetime(2026, 3, 1, tzinfo=UTC), "interval_end": datetime(2026, 3, 3, tzinfo=UTC)}
    ran = sync.run(trigger="backfill", **days)
    assert ran.results["t.transfer"].output["replaced"] == ["2026-03-02"]
    assert "1 stored rows were kept" in ran.warnings[0]
    assert manage.view_cursor(sync.mill.workspace, sync.step)[0].cursor == "2026-03-03"


def test_yesterday_runs_from_local_midnight_to_local_midnight(pg):
    pg.project = {"workspace": {"timezone": "America/New_York"}}
    pg.do("""create table t as select at from
        generate_series(timestamptz '2027-03-12 00:00Z', '2027-03-17 00:00Z', '1 hour') as at""")
    pg.define(**BY_DAY, days=1)
    runs = [pg.run(slot=datetime(2027, 3, day, 7, tzinfo=ZoneInfo("America/New_York"))) for day in (14, 15, 15)]
    fetched = [(e.day.day, e.rows) for ran in runs for e in ran.results["t.fetch"].extracts]
    assert fetched == [(13, 24), (14, 23), (14, 23)]
    assert len(pg.rows()) == 47


def test_a_transfer_commits_once_and_never_over_newer_rows(each_target):
    sync = each_target
    table(sync, (1, "a", "10:00"))
    sync.define(mode="append")
    first = sync.run()
    assert sync.run(again=first, only=["t.transfer"]).results["t.transfer"].rows == 1
    assert len(sync.rows()) == 1
    sync.define()
    old = sync.run(only=["t.fetch", "t.enrich"])
    sync.do("update t set v = 'new'")
    sync.run()
    with pytest.raises(Conflict, match="has loaded newer rows"):
        sync.run(again=old, only=["t.transfer"])
    assert sync.rows("v") == [("new",)]


def test_a_dropped_table_is_loaded_again_in_full(lite):
    table(lite, (1, "a", "09:00"), (2, "b", "10:00"))
    lite.define(**APPEND)
    lite.run()
    warehouse = lite.mill.workspace.warehouse()
    warehouse.script("drop table raw.t")
    warehouse.close()
    assert lite.run().rows == 2


def test_the_cursor_can_be_set(lite):
    table(lite, (1, "a", "09:00"), (2, "b", "10:00"))
    lite.define(**MERGE)
    lite.run()
    lite.do("update t set v = 'quietly'")
    with pytest.raises(TidemillError, match="Write it like 2026-03-01 10:00:00"):
        manage.set_cursor(lite.mill.workspace, lite.step, "soon")
    manage.set_cursor(lite.mill.workspace, lite.step, "2026-03-01")
    assert lite.run().rows == 2


def test_enrich_shapes_rows_and_cannot_write(each_target):
    sync = each_target
    table(sync, (1, "a", "09:00"), (2, "b", "10:00"))
    sync.define(**MERGE, enrich="select *, upper(v) as big from extract where v <> 'gone'")
    sync.run()
    sync.do("update t set v = 'gone', at = '2026-03-01 11:00:00' where id = 1")
    sync.run()
    assert sync.rows("id, big") == [(2, "B")]
    sync.define(enrich="delete from raw.t")
    with pytest.raises(Forbidden):
        sync.run()
    assert len(sync.rows()) == 1


def test_a_destination_that_is_behind_catches_up(lite, postgres_url):
    table(lite, (1, "a", "09:00"), (2, "b", "10:00"))
    lite.define(**APPEND)
    lite.run()
    lite.connections["other"] = {"kind": "postgres", "url": postgres_url}
    lite.options = {"to": ["warehouse", "other", "out"]}
    lite.define(**APPEND)
    add(lite, (3, "c", "11:00"))
    results = lite.run().results
    assert [results[f"t.transfer.{name}"].rows for name in lite.options["to"]] == [1, 3, 3]
    assert lite.run().rows == 0
    assert pq.read_table(lite.mill.folder / "out/raw/t.parquet")["id"].to_pylist() == [1, 2, 3]


def test_a_folder_gets_a_file_for_each_day(lite):
    table(lite, (1, "a", "01 10:00"), (2, "b", "02 10:00"))
    lite.options = {"to": "out"}
    lite.define(**BY_DAY)
    lite.run()
    assert sorted(p.name for p in lite.mill.folder.glob("out/raw/t/*")) == ["2026-03-01.parquet", "2026-03-02.parquet"]


def test_without_a_destination_the_fetch_counts_and_moves_the_cursor(lite):
    table(lite, (1, "a", "09:00"), (2, "b", "10:00"))
    lite.options = {"to": []}
    lite.define(**APPEND)
    ran = lite.run()
    assert (ran.rows, ran.results["t.transfer"].skipped) == (2, "No destination")
    assert lite.run().results["t.fetch"].output["asked"]["since"]["text"] == "2026-03-01 10:00:00"


@pytest.mark.parametrize("declared", ["datetime", "text"])
def test_sqlite_cursors_in_any_spelling_and_zone(lite, declared):
    lite.project = {"workspace": {"timezone": "Asia/Tokyo"}}
    lite.do(f"create table t (id integer, at {declared})", "insert into t values (1, '2026-03-01T10:00:00Z')")
    lite.define(**APPEND, lookback="1m")
    lite.run()
    lite.do("insert into t values (2, '2026-03-01 09:59:30+00:00'), (3, '2026-03-01T02:30:00-08:00')")
    assert [lite.run().rows, lite.run().rows] == [2, 0]


def test_a_backfill_takes_its_span_and_leaves_the_cursor(each_source):
    sync = each_source
    table(sync, (1, "a", "01 10:00"), (2, "b", "02 00:00"), (3, "c", "03 10:00"))
    sync.define(**MERGE)
    sync.run()
    sync.do("update t set v = 'x'")
    span = {"interval_start": datetime(2026, 3, 1, tzinfo=UTC), "interval_end": datetime(2026, 3, 1, 12, tzinfo=UTC)}
    assert sync.run(trigger="backfill", **span).rows == 1
    assert sync.run().rows == 1
    assert sync.rows("v", "id") == [("x",), ("b",), ("x",)]


def test_a_refetch_does_not_undo_a_cursor_that_was_set_back(lite):
    table(lite, (1, "a", "09:00"), (2, "b", "10:00"))
    lite.define(**MERGE)
    lite.run()
    ran = lite.run()
    manage.set_cursor(lite.mill.workspace, lite.step, "2026-01-01")
    lite.refetch(ran)
    assert manage.view_cursor(lite.mill.workspace, lite.step)[0].cursor == "2026-01-01 00:00:00"


def test_a_table_with_repeated_keys_is_not_merged_into(lite):
    table(lite, (1, "a", "09:00"))
    lite.define(mode="append")
    lite.run()
    lite.run()
    lite.define(**MERGE)
    with pytest.raises(TidemillError, match="several rows for 1 of its keys"):
        lite.run()


@pytest.mark.parametrize("keys", [100_001, 100_000])
def test_a_large_merge_keeps_one_row_for_each_key(pg, keys):
    pg.define(mode="merge", key="id", cursor="n", query=f"select n % {keys} as id, n from generate_series(1, 100001) n")
    assert pg.run().rows == keys
    assert pg.mill.sql("select max(n) as n from raw.t") == [{"n": 100_001}]
