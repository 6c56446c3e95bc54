import pytest

from tidemill.core.errors import BadInput
from tidemill.spec import lineage, syntax
from tidemill.spec.outlines import Outliner

PROJECT = """
models:
  sales.top: {sql: "select day from sales.daily", cache: true}
  sales.daily:
    sql: select o.day, sum(amount) from sales.orders o join raw.shops s using (shop) where s.open group by 1
    cache: {partition: day, lookback: 3d}
    checks: {references: {day: other.days.day}}
  sales.orders: {kind: mapping, sql: "with orders as (select * from RAW.Orders) from orders", reads: raw.hidden}
  other.days: {sql: "select 1 as day", cache: {}}
jobs:
  top: {cache: sales.top}
  all: {cache: ["sales.*", other.days], after: trim}
  whole: {cache: {models: sales.top, refresh: full}}
  trim:
    steps:
      trim: {sql: "create temp table t as from sales.orders; delete from raw.orders using t where day < $slot"}
"""


def test_lineage_orders_steps_and_jobs(mill):
    mill.define(PROJECT)
    project = mill.project
    assert {name: step.needs for name, step in project.steps["all"].items()} == {
        "other.days": [],
        "sales.daily": ["other.days"],
        "sales.top": ["sales.daily"],
    }
    assert list(project.steps["top"]) == ["sales.daily", "sales.top"]
    daily, trim = project.steps["top"]["sales.daily"], project.steps["trim"]["trim"]
    assert (daily.reads, daily.writes) == (["other.days", "raw.hidden", "raw.orders", "raw.shops"], ["sales.daily"])
    assert (trim.reads, trim.writes) == (["raw.hidden", "raw.orders"], ["raw.orders"])
    assert "trim" in project.upstream["top"]


def test_an_outline_says_what_a_job_is_about(mill):
    mill.define(PROJECT)
    outliner = Outliner(mill.project.models)
    top, whole, trim = (outliner.outline(mill.project.steps[job]) for job in ("top", "whole", "trim"))
    assert [top.type, whole.type, trim.type] == ["incremental cache", "cache", "custom SQL"]
    assert (top.graphs, top.connections, top.writes) == (["sales"], ["warehouse"], ["sales.daily", "sales.top"])
    assert top.sql.endswith("-- sales.top\nselect day from sales.daily")
    assert (trim.graphs, trim.models, trim.reads) == (["sales"], [], ["raw.hidden", "raw.orders"])


def test_who_reads_what(mill):
    mill.define(PROJECT)
    models = mill.project.models
    assert lineage.query_tables("from sales.orders, sales.top, t", models) == {
        "raw.orders",
        "raw.hidden",
        "sales.top",
        "main.t",
    }
    reading = {c: lineage.models_reading("raw.orders", c, models) for c in ("Amount", "shop", "open", "note")}
    assert reading == {"Amount": ["sales.daily"], "shop": ["sales.daily"], "open": [], "note": []}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models: {daily: {sql: select 1}}", "like sales.daily"),
        ("models: {a.b: {sql: select 1}, A.B: {sql: select 1}}", "Rename one"),
        ("models: {a.b: {sql: select 1}, c.b: {sql: select 1, cache: {schema: a}}}", "Rename one"),
        ("models: {_tidemill.b: {sql: select 1}}", "reserved"),
        ("models: {a.b: {sql: from a.b}}", "cannot read itself"),
        ("models: {a.b: {sql: from a.c}, a.c: {sql: from a.b}}", "in a circle"),
        ("models: {a.b: {sql: drop table t}}", "exactly one SELECT"),
        ("models: {a.b: {sql: 'select 1; select 2'}}", "exactly one SELECT"),
        ("models: {a.b: {sql: ''}}", "exactly one SELECT"),
        ("models: {a.b: {sql: select $slot}}", r"cannot use \$slot"),
        ("models: {a.b: {sql: select 1, cache: {lookback: 3d}}}", "Add 'partition'"),
        ("models: {a.b: {sql: select 1, cache: {connection: pg}}}", "No connection"),
        ("models: {a.b: {sql: select 1, checks: {references: {a: b.c}}}}", "in full"),
        ("models: {a.b: {sql: select 1}}\njobs: {j: {cache: a.b}}", r"tidemill.yaml:2.*no cache to build"),
        ("models: {a.b: {sql: select 1}}\njobs: {j: {cache: [a.bb]}}", "Did you mean 'a.b'"),
    ],
)
def test_mistakes(mill, text, message):
    with pytest.raises(BadInput, match=message):
        mill.define(text)


def test_a_mistake_in_a_file_has_its_line(mill):
    (folder := mill.folder / "models" / "sales").mkdir(parents=True)
    (folder / "daily.sql").write_text("-- é\nselect 1\nfrom t t t\nwhere true\n")
    with pytest.raises(BadInput, match=r"models/sales/daily.sql:3: "):
        mill.define("")


def test_a_script_that_cannot_be_read_still_shows_its_plain_writes():
    found = syntax.effects(
        'DROP TABLE "a".b;\n-- new\ncreate table a.c as select ((; insert into t values (1)', "duckdb"
    )
    assert (found.writes, found.replaced, found.complete) == ({"a.b", "a.c", "main.t"}, {"a.b", "a.c"}, False)
