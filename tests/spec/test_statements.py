import pytest

from tidemill.core.errors import BadInput
from tidemill.spec.statements import classify, plan


@pytest.mark.parametrize(
    ("sql", "kind"),
    [
        ("/* drop */ -- cache\n(select 'insert; x');", "read"),
        ("explain analyze from t", "read"),
        ("", "read"),
        ("selct 1", "read"),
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


@pytest.mark.parametrize(
    ("sql", "title"),
    [
        ("-- fix\ninsert into raw.t values ('private')", "Insert into raw.t"),
        ("begin; delete from a.x; update a.y set n = 1", "Change a.x, a.y"),
        ("call tidy('private');", "Call tidy"),
        ("CHECKPOINT;", "Checkpoint"),
        ("cache view A.live", "Cache a.live"),
    ],
)
def test_a_title_says_what_a_statement_is_about(mill, sql, title):
    mill.define("models: {a.live: {sql: select 1 as x}}")
    assert plan(sql, mill.project.models, mill.project.connections).title == title


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("cache view a.liev", "Did you mean 'a.live'"),
        ("cache mapping a.live", "Write CACHE VIEW a.live"),
        ("cache table a.live", r"CACHE MAPPING\|VIEW name"),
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
