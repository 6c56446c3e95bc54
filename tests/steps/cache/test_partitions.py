from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidemill.core.errors import BadInput

DAILY = "select day, count(*) as n, max(amount) as top from raw.orders group by day"
START = date(2026, 3, 20)


def define(shop, sql=DAILY, refresh=None, **cache):
    models = {"sales.daily": {"sql": sql, "cache": {"partition": "day"} | cache}}
    shop.define(models, {"build": {"cache": {"models": "sales.daily", "refresh": refresh}}}, timezone="Europe/Berlin")


@pytest.fixture
def week(shop):
    """A cache of 1 to 7 March, all of whose source rows have changed since."""
    days = ", ".join(f"(date '2026-03-0{day}', 1)" for day in range(1, 8))
    shop.do(f"create schema raw; create table raw.orders as select * from (values {days}) v(day, amount)")
    define(shop)
    assert shop.build().detail == "Full build, because it is the first"
    shop.do("update raw.orders set amount = 2")
    return shop


def replaced(shop):
    return [day.day for (day,) in shop.rows("select day from sales.daily where top = 2 order by 1")]


# A change is to a day so many after the cache's latest (before it, if negative), or to rows without a day.
CHANGES = st.tuples(st.sampled_from(["insert", "update", "delete"]), st.none() | st.integers(-3, 4), st.integers(0, 9))


@pytest.mark.parametrize("kind", ["date", "timestamptz", "text"])
def test_after_any_changes_inside_the_lookback_it_equals_a_full_rebuild(shop, kind):
    define(shop, lookback="3d")
    shop.do(f"create schema raw; create table raw.orders (day {kind}, amount int)")

    @settings(max_examples=3 if shop.on_postgres else 6)
    @given(st.lists(st.lists(CHANGES, min_size=1, max_size=4), min_size=2, max_size=4))
    def check(rounds):
        days = ", ".join(f"('{START + timedelta(n)}', {n})" for n in range(8))
        shop.do(f"delete from raw.orders; insert into raw.orders values {days}")
        shop.build(arguments={"full": True})
        for changes in rounds:
            [(latest,)] = shop.rows("select max(cast(day as date)) from sales.daily")
            script = []
            for verb, offset, amount in changes:
                day = "null" if offset is None else f"'{latest + timedelta(offset)}'"
                script.append(
                    {
                        "insert": f"insert into raw.orders values ({day}, {amount})",
                        "update": f"update raw.orders set amount = {amount} where day is not distinct from {day}",
                        "delete": f"delete from raw.orders where day is not distinct from {day}",
                    }[verb]
                )
            shop.do("; ".join(script))
            built = shop.build(trigger="schedule")
            # On PostgreSQL it goes by the rows, which these changes may leave as they were.
            assert built.detail.startswith("Replaced") or (shop.on_postgres and built.skipped)
            assert shop.rows("select * from sales.daily order by 1") == shop.rows(f"{DAILY} order by 1")

    check()


@pytest.mark.parametrize(
    ("options", "days"),
    [
        ({}, [7]),
        ({"lookback": "2d"}, [5, 6, 7]),
        ({"lookback": 1}, [6, 7]),
        ({"refresh": {"values": ["2026-03-02", "2026-03-04"]}}, [2, 4]),
        ({"refresh": {"from": "2026-03-02", "to": "2026-03-03"}}, [2, 3]),
        ({"refresh": {"where": "day < date '2026-03-02' and day < $slot -- old"}}, [1]),
        ({"refresh": "full"}, [1, 2, 3, 4, 5, 6, 7]),
        ({"full_every": "0s"}, [1, 2, 3, 4, 5, 6, 7]),
        ({"full_every": "1d"}, [7]),
    ],
)
def test_only_the_chosen_partitions_are_replaced(week, options, days):
    define(week, **options)
    assert week.build().rows == len(days)
    assert replaced(week) == days
    assert week.rows("select count(*) from sales.daily") == [(7,)]


def test_a_backfill_replaces_its_slots_days_and_leaves_the_newest_to_the_next_run(week):
    start = datetime(2026, 3, 1, 23, tzinfo=UTC)
    week.build(trigger="backfill", interval_start=start, interval_end=start + timedelta(days=1))
    assert replaced(week) == [2]
    week.build(trigger="schedule")
    assert replaced(week) == [2, 7]


def test_changed_sql_or_columns_force_a_full_build(week):
    define(week, "select *, amount as top from raw.orders")
    assert week.build().detail == "Full build, because its SQL or options changed"
    week.do("alter table raw.orders add column note text default 'x'")
    assert week.build().detail == "Full build, because its columns changed"
    assert week.rows("select count(note) from sales.daily") == [(7,)]


def test_a_row_dated_far_ahead_hides_no_new_day(week):
    week.do("insert into raw.orders values ('2999-01-01', 1), ('infinity', 1)")
    week.build()
    week.do("insert into raw.orders values ('2026-03-08', 2)")
    week.build()
    assert replaced(week) == [7, 8]


def test_a_new_partition_need_not_sort_last(shop):
    shop.do("create schema raw; create table raw.orders as select 'NL' as day, 1 as amount")
    define(shop)
    shop.build()
    shop.do("insert into raw.orders values ('D''E', 1)")
    shop.build()
    assert shop.rows("select day from sales.daily order by 1") == [("D'E",), ("NL",)]
    define(shop, lookback="3d")
    with pytest.raises(BadInput, match="holds no dates"):
        shop.build()
