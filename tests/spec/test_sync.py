import pytest

from tidemill.core.errors import BadInput
from tidemill.spec.connections.base import parse_connection

PROJECT = """
connections:
  db: {kind: sqlite, path: a.db}
  out: {kind: files, path: out}
jobs:
  shop:
    sync:
      from: db
      to: TO
      tables:
        Orders: TABLE
"""


def steps(mill, table="", to="warehouse"):
    mill.define(PROJECT.replace("TABLE", table).replace("TO", to))
    return mill.project.steps["shop"]


def test_each_table_has_three_stages(mill):
    fetch, enrich, transfer = steps(mill, "{enrich: 'select * from extract join raw.rates using (day)'}").values()
    assert (enrich.reads, transfer.writes) == (["raw.rates"], ["raw.orders"])
    assert transfer.needs == ["Orders.fetch", "Orders.enrich"]
    assert [step.counts_rows for step in (fetch, enrich, transfer)] == [False, False, True]
    assert list(steps(mill, to="[warehouse, out]"))[2:] == ["Orders.transfer.warehouse", "Orders.transfer.out"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("{curser: at}", "Unknown key 'curser'. Did you mean 'cursor'?"),
        ("{path: a.csv}", "Unknown key 'path'"),
        ("{mode: upsert}", "'upsert' is not a choice"),
        ("{mode: merge}", "Add a key"),
        ("{cursor: at}", "no effect in mode replace"),
        ("{mode: merge, key: id, exclude: ID}", "cannot be left out"),
        ("{mode: append, cursor: at, lookback: soon}", "'soon' is not a duration"),
        ("{table: a, query: b}", "not both"),
    ],
)
def test_a_mistake_has_its_line_and_its_fix(mill, table, message):
    with pytest.raises(BadInput) as caught:
        steps(mill, table)
    assert str(caught.value).startswith("tidemill.yaml:11: jobs.shop.sync.tables.Orders")
    assert message in str(caught.value)


@pytest.mark.parametrize(("written", "seconds"), [("100", None), ("100s", 100), ("1h 30m", 5400)])
def test_a_lookback_is_a_number_or_a_duration_also_when_stored(mill, written, seconds):
    step = steps(mill, f"{{mode: append, cursor: n, lookback: {written}}}")["Orders.fetch"]
    lookback = type(step).model_validate(step.model_dump(mode="json", exclude_unset=True)).table.lookback
    assert lookback.total_seconds() == seconds if seconds else lookback == 100


@pytest.mark.parametrize("url", ["db.example.com", "mysql://h/db", "postgres://u:p@ss@h/db", "postgres://u:p/s@h/db"])
def test_a_broken_url_is_refused(url):
    with pytest.raises(ValueError, match="Expected a URL such as"):
        parse_connection({"kind": "postgres", "url": url})


@pytest.mark.parametrize(
    ("url", "local"),
    [("postgres://u@h/db?sslmode=require", False), ("postgres:///db", True), ("postgres://h/db?passfile=a", True)],
)
def test_only_the_operator_may_name_local_sockets_and_files(url, local):
    assert parse_connection({"kind": "postgres", "url": url}).reaches_host == local
