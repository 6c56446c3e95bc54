import msgspec
import pytest

from tests.support.steps import Ran
from tidemill.core.errors import BadInput
from tidemill.spec.statements import classify, plan
from tidemill.steps.statement import run_statement


@pytest.mark.parametrize(
    ("sql", "kind"),
    [
        ("/* drop */ -- cache\n(select 'insert; x');", "read"),
        ("explain analyze from t", "read"),
        ("", "read"),
        ("with x as (select 1) insert into t select * from x", "write"),
        ("with x as (delete from t returning a) select * from x", "write"),
        ("select 1; drop table t", "write"),
        ("CALL p()", "write"),
        ("drop table cache", "write"),
        ("-- now\n refresh  CACHE a.b", "cache"),
        ("cache view a.b", "cache"),
    ],
)
def test_typed_sql_is_classified(sql, kind):
    assert classify(sql) == kind


def test_a_cache_is_made_refreshed_and_dropped_by_statements(shop):
    mill = shop.mill

    def store(models):
        data = mill.workspace.model_data | {name: model.model_dump(mode="json") for name, model in models.items()}
        mill.workspace = msgspec.structs.replace(mill.workspace, model_data=data, revision=mill.workspace.revision + 1)
        return mill.workspace

    def run(sql):
        return run_statement(sql, mill.workspace, Ran(0), store)

    shop.define({"sales.daily": {"sql": "select * from t"}})
    assert run("create table t as select x as day, 1 as n from generate_series(1, 5) v(x)").rows == 5
    assert run("""CACHE VIEW "sales".Daily OPTIONS (partition day, 'lookback' = 1, index (day, n));""").rows == 5
    run("update t set n = 2")
    assert run("refresh cache sales.daily where day = 1; -- one").rows == 1
    assert run("refresh cache sales.daily").rows == 2
    assert shop.rows("select day from sales.daily where n = 1 order by 1") == [(2,), (3,)]
    assert run("refresh cache sales.daily full").rows == 5
    run("drop cache sales.daily")
    run("drop cache if exists sales.daily")
    assert shop.kind("sales.daily") == "view"


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("cache view a.liev", "Did you mean 'a.live'"),
        ("cache mapping a.live", "Write CACHE VIEW a.live"),
        ("cache table a.live", "CACHE MAPPING|VIEW"),
        ("cache view a.live options (partiton day)", "Did you mean 'partition'"),
        ("cache view a.live options (partition)", "Write the options like this"),
        ("cache view a.live options (connection 'nope')", "No connection"),
        ("refresh cache a.live", "has no cache"),
        ("refresh cache a.whole where x = 1", "has no partition"),
        ("refresh cache a.parts where y = 1", "only the partition"),
        ("refresh cache a.parts where x = 1; drop table t", "one condition"),
        ("refresh cache a.parts where true) or (true", "cannot be read"),
        ("drop cache a.whole; select 1", "on its own"),
    ],
)
def test_a_wrong_statement_says_how_to_put_it_right(mill, sql, message):
    mill.define(
        """
models:
  a.live: {sql: select 1 as x}
  a.whole: {sql: select 1 as x, cache: {}}
  a.parts: {sql: "select 1 as x, 2 as y", cache: {partition: x}}
"""
    )
    with pytest.raises(BadInput, match=message):
        plan(sql, mill.project.models, mill.project.connections)
