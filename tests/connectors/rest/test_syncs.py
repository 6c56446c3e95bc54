"""Whole syncs from an API."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tidemill.core.errors import BadInput, TidemillError

SLOT = datetime(2027, 3, 15, 7, tzinfo=UTC)


@pytest.fixture
def sync(mill, service):
    def sync(answer, **options):
        service.answer = answer if callable(answer) else lambda asked: answer
        job = {"sync": {"from": "api", "tables": {"t": options}}}
        mill.define(json.dumps({"connections": {"api": {"kind": "rest", "url": service.url}}, "jobs": {"j": job}}))
        return mill.run("j", slot=SLOT)

    return sync


def test_numbers_are_exact_and_objects_queryable(sync, mill):
    sync(b'[{"id": 9007199254740993, "who": {"zip": "01220"}, "items": [{"price": 1234567.123456789012345678}]}]')
    assert mill.sql("select id, who.zip, items[1].price as price from raw.t") == [
        {"id": 9007199254740993, "zip": "01220", "price": Decimal("1234567.123456789012345678")}
    ]


def test_nested_objects_may_change_between_syncs(sync, mill):
    sync([{"id": 1, "who": {"a": 1, "b": None}, "tags": [], "extra": {}, "late": None}], mode="merge", key="id")
    later = {"id": 2, "who": {"a": 1.5, "b": "x", "c": True}, "tags": ["new"], "extra": {"k": 1}, "late": {"k": 2}}
    sync([later], mode="merge", key="id")
    assert mill.sql("select who.a, who.b, who.c, tags, extra.k::int k, late.k l from raw.t order by id") == [
        {"a": 1, "b": None, "c": None, "tags": [], "k": None, "l": None},
        {"a": Decimal("1.5"), "b": "x", "c": True, "tags": ["new"], "k": 1, "l": 2},
    ]


def test_text_stays_text_and_a_blank_date_is_none(sync, mill):
    for id, (note, day) in enumerate([("soon", "2027-01-02"), ("2027-01-02", "")]):
        sync([{"id": id, "day": day, "note": note, "more": [{"note": note}]}], mode="merge", key="id")
    assert mill.sql("select day, note, more from raw.t order by id") == [
        {"day": date(2027, 1, 2), "note": "soon", "more": [{"note": "soon"}]},
        {"day": None, "note": "2027-01-02", "more": [{"note": "2027-01-02"}]},
    ]


def test_the_cursor_is_sent_once_there_is_one(sync, service):
    options = {"mode": "merge", "key": "id", "cursor": "at", "params": {"from": "{since}", "unix": "{since:unix}"}}
    records = [{"id": 1, "at": "2027-01-02T03:04:05Z"}]
    assert [sync(records, **options).rows, sync(records, **options).rows, sync([], **options).rows] == [1, 0, 0]
    assert [asked.params for asked in service.asked[:2]] == [{}, {"from": "2027-01-02T03:04:05Z", "unix": "1798859045"}]


def test_days_are_sent_as_a_range(sync, service):
    params = {"from": "{first_day:%d.%m.%Y}", "to": "{last_day}", "before": "{day_after}"}
    assert sync([{"date": "2027-03-14"}], mode="by_day", day="date", days=2, params=params).rows == 1
    assert service.asked[0].params == {"from": "13.03.2027", "to": "2027-03-14", "before": "2027-03-15"}


def test_an_api_that_takes_one_day_is_asked_for_each(sync, mill):
    sync(lambda asked: [{"date": asked.path[1:]}], mode="by_day", day="date", days=2, path="/{day}")
    assert mill.sql("select date from raw.t order by 1") == [{"date": date(2027, 3, 13)}, {"date": date(2027, 3, 14)}]


def test_each_parent_record_has_its_children(sync, mill):
    replies = {
        "/invoices": {"data": [{"id": "A/1"}], "next": "/more"},
        "/more": {"data": [{"id": "B"}]},
        "/invoices/A%2F1/lines": [{"n": 1}, {"n": 2}],
        "/invoices/B/lines": [{"n": 3}],
    }
    parent = {"path": "/invoices", "paginate": {"next_url": "next"}}
    sync(lambda asked: replies[asked.path], path="/invoices/{id}/lines", parent=parent)
    assert mill.sql("select list(parent_id order by n) ids from raw.t") == [{"ids": ["A/1", "A/1", "B"]}]


def test_a_failure_halfway_keeps_the_old_rows(sync, mill):
    sync([{"id": 1}])
    first = {"data": [{"id": 2}], "next": "/more"}
    with pytest.raises(TidemillError, match="403"):
        sync(lambda asked: first if asked.path == "/t" else (403, {}, b""), paginate={"next_url": "next"})
    assert mill.sql("from raw.t") == [{"id": 1}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "https://example.com/x"}, "only what comes after"),
        ({"params": {"a": "{sinse}"}}, "Did you mean 'since'"),
        ({"params": {"a": "{since}"}}, "needs the table's 'cursor'"),
        ({"paginate": {"cursor": "next"}}, "go together with 'param'"),
        ({"path": "/lines", "parent": "/invoices"}, "Name a field of the parent"),
    ],
)
def test_mistakes_in_options(sync, options, message):
    with pytest.raises(BadInput, match=message):
        sync([], **options)
