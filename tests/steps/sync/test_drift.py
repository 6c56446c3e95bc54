from decimal import Decimal

import pytest

from tidemill.core.errors import TidemillError
from tidemill.steps.sync import manage

MERGE = {"mode": "merge", "key": "id", "cursor": "n"}


@pytest.fixture(params=["duckdb", "postgres"])
def sync(pg, request):
    if request.param == "postgres":
        pg.connections["warehouse"] = pg.connections["db"]
    pg.project = {"models": {"sales.all": {"kind": "mapping", "sql": "select * from raw.t"}}}
    pg.do("create table t (id int primary key, v int, n int)", "insert into t values (1, 10, 1), (2, 20, 2)")
    return pg


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_a_new_column_is_filled_for_old_rows(sync, mode):
    sync.define(mode=mode, key="id", cursor="n")
    sync.run()
    sync.do("alter table t add extra text default 'x'")
    assert "new column 'extra'" in sync.run().warnings[0]
    assert sync.rows("id, extra") == [(1, "x"), (2, "x")]


def test_a_dropped_column_keeps_its_values(sync):
    sync.define(**MERGE)
    sync.run()
    sync.do("alter table t drop v", "update t set n = 3 where id = 1", "insert into t values (3, 4)")
    assert "'v' is no longer fetched, and keeps its old values" in sync.run().warnings[0]
    assert sync.rows() == [(1, 10, 3), (2, 20, 2), (3, None, 4)]
    assert sync.run().warnings == []


@pytest.mark.parametrize("options", [MERGE, {}])
def test_losing_a_column_that_a_model_reads_fails_until_it_is_renamed(sync, options):
    sync.project["models"]["sales.total"] = {"sql": "select sum(v) as total from sales.all"}
    sync.define(**options)
    sync.run()
    sync.do("alter table t rename v to amount", "insert into t values (3, 30, 3)")
    with pytest.raises(TidemillError, match=r"sales.total reads it.*renamed: \{v: amount\}"):
        sync.run()
    sync.define(**options, renamed={"v": "amount"})
    sync.run()
    assert sync.mill.sql("select * from sales.total") == [{"total": 60}]


@pytest.mark.parametrize("options", [MERGE, {}])
def test_types_widen_without_loss_and_fail_otherwise(sync, options):
    sync.define(**options)
    sync.run()
    sync.do("alter table t alter v type numeric(12, 2)", "insert into t values (3, 19.99, 3)")
    assert "'v' changed from" in sync.run().warnings[0]
    assert sync.mill.sql("select sum(v) as total from sales.all") == [{"total": Decimal("49.99")}]
    sync.do("alter table t alter v type text", "insert into t values (4, 'n/a', 4)")
    with pytest.raises(TidemillError, match="The column 'v' is"):
        sync.run()
    assert len(sync.rows()) == 3
    manage.reset_cursor(sync.mill.workspace, sync.step, rebuild=True)
    sync.run()
    assert sync.rows("v", "id")[-1] == ("n/a",)


def test_a_large_integer_is_not_widened_to_a_float(sync):
    sync.do("alter table t alter v type bigint", "update t set v = 9007199254740993 where id = 1")
    sync.define(**MERGE)
    sync.run()
    sync.do("alter table t alter v type float8")
    with pytest.raises(TidemillError, match="The column 'v' is"):
        sync.run()


def test_a_column_without_values_takes_its_type_later(each_target):
    each_target.do("create table t (id integer, v, n integer)", "insert into t values (1, null, 1)")
    each_target.define(**MERGE)
    each_target.run()
    each_target.do("insert into t values (2, 5, 2)")
    each_target.run()
    assert each_target.rows("v", "id") == [(None,), (5,)]


def test_an_excluded_column_is_stored_nowhere_and_a_misspelt_one_fails(each_source):
    sync = each_source
    sync.do("create table t (id integer, ssn text)", "insert into t values (1, '078-05-1120')")
    for options in ({"exclude": "snn"}, {"columns": ["id", "snn"]}):
        sync.define(**options)
        with pytest.raises(TidemillError, match=r"'snn'.*Did you mean 'ssn'"):
            sync.run()
    assert not [path for path in sync.mill.folder.glob(".tidemill/jobs/**/*") if path.is_file()]
    sync.define(exclude="SSN")
    assert sync.run().results["t.fetch"].output["columns"] == ["id"]
    assert sync.rows() == [(1,)]
