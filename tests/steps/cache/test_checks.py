import pytest

from tidemill.core.errors import TidemillError

CHECKS = {
    "not_null": ["status"],
    "unique": [["id"], ["id", "status"]],
    "accepted_values": {"status": ["paid", "it's open"]},
    "references": {"customer": "raw.customers.id"},
    "row_count": {"min": 1, "max": 3},
    "freshness": {"column": "day", "within": "1h"},
    "sql": {"positive": "select id from sales.daily where id < 0;"},
}
FAULTS = {
    "update raw.orders set status = null": r"not_null\(status\): 1 row without a value.\n  id=1, status=NULL",
    "insert into raw.orders select * from raw.orders": r"2 checks.*: unique\(id\): 1 repeated value.\n  id=1, times=2",
    "update raw.orders set status = 'lost'": r"accepted_values\(status\): 1 row.*\n.*status=lost",
    "update raw.orders set customer = 8": r"references\(customer\): 1 row with no match in raw.customers.id",
    "delete from raw.orders": "row_count: 0, and it should be at least 1",
    "update raw.orders set day = day - 3": r"freshness\(day\): the latest is \d+[dh] .* old",
    "update raw.orders set id = -1": r"positive: 1 row.\n  id=-1",
}
RESET = "delete from raw.orders; insert into raw.orders values (1, 'paid', 7, current_date)"


@pytest.fixture
def orders(shop):
    shop.do(
        f"""create schema raw; create table raw.customers as select 7 as id;
        create table raw.orders (id int, status text, customer int, day date); {RESET}"""
    )
    return shop


def model(**keys):
    return {"sales.daily": {"sql": "select * from raw.orders", **keys}}


@pytest.mark.parametrize("cache", [{}, {"partition": "day"}])
def test_a_failed_check_keeps_the_last_good_table_and_shows_rows(orders, cache):
    orders.define(model(cache=cache, checks=CHECKS))
    orders.build()
    good = orders.rows("select * from sales.daily")
    for fault, message in FAULTS.items():
        if cache and "day - 3" in fault:  # outside the partitions that are replaced
            continue
        orders.do(f"{RESET}; {fault}")
        with pytest.raises(TidemillError, match=message):
            orders.build()
        assert orders.rows("select * from sales.daily") == good


def test_a_check_may_only_warn(orders):
    orders.define(model(cache={}, checks={"warn": CHECKS}))
    orders.do("update raw.orders set id = -1")
    assert orders.mill.run("build").warnings == ["sales.daily: positive: 1 row.\n  id=-1"]
    assert orders.rows("select id from sales.daily") == [(-1,)]


def test_a_model_without_a_cache_is_checked_before_those_that_read_it(orders):
    orders.define(model(checks=CHECKS) | {"sales.next": {"sql": "select * from sales.daily", "cache": {}}})
    assert list(orders.mill.run("build").results) == ["sales.daily", "sales.next"]
    orders.do("update raw.orders set id = -1")
    with pytest.raises(TidemillError, match="positive"):
        orders.mill.run("build")


def test_stale_inputs_fail_even_when_there_is_nothing_to_build(orders):
    orders.define(model(cache={}, checks={"freshness": {"table": "raw.orders", "within": "1h"}}))
    orders.build()
    orders.define(model(cache={}, checks={"freshness": {"table": "raw.orders", "within": "0s"}}))
    with pytest.raises(TidemillError, match=r"freshness\(raw.orders\): it was last written"):
        orders.build(trigger="schedule")


def test_a_mistake_in_a_check_has_its_line(orders):
    orders.define(model(cache={}, checks={"sql": {"odd": "select *\nfrom this\nwhere nope"}}))
    with pytest.raises(TidemillError, match="At line 3 of the check odd: where nope"):
        orders.build()
