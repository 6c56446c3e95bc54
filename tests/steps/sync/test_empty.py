"""An API's empty list names no columns, and means just what an empty table does."""

from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

from tests.support.service import web_service

RECORDS = [{"id": 1, "day": "2027-03-13"}, {"id": 2, "day": "2027-03-14"}]
BY_DAY = {"mode": "by_day", "day": "day", "params": {"from": "{first_day}", "to": "{last_day}"}}


def emptied(sync, first, *later):
    """Loads the records, and then nothing under each of the later definitions. Gives those runs' warnings."""
    with web_service() as service:
        sync.connections["db"] = {"kind": "rest", "url": service.url}
        warnings = []
        for options in (first, *later):
            service.answer = lambda asked: [] if warnings else RECORDS
            sync.define(**options)
            warnings.append(" ".join(sync.run(slot=datetime(2027, 3, 15, tzinfo=UTC)).warnings))
    return warnings[1:]


def test_rows_that_are_to_be_marked_are_not_removed(each_target):
    options = {"mode": "merge", "key": "id", "deletes": "mark", "allow_empty": True}
    assert emptied(each_target, options, options, options) == ["", ""]
    assert each_target.rows("id, _deleted_at is null as live") == [(1, False), (2, False)]


def test_an_emptied_table_keeps_its_types(each_target):
    assert emptied(each_target, {}, {"allow_empty": True}) == [""]
    assert each_target.rows("sum(id), count(extract(year from day))") == [(None, 0)]


def test_an_emptied_file_keeps_its_columns(lite):
    lite.options = {"to": "out"}
    enriched = {"enrich": "select *, 1 as one from extract", "allow_empty": True}
    emptied(lite, enriched, enriched)
    assert pq.read_table(lite.mill.folder / "out/raw/t.parquet").to_pydict() == {"id": [], "day": [], "one": []}


@pytest.mark.parametrize("allow_empty", [False, True])
def test_the_days_asked_for_are_emptied_or_kept_with_a_warning(lite, allow_empty):
    lite.options = {"to": ["warehouse", "out"]}
    [warnings] = emptied(lite, BY_DAY | {"days": 2}, BY_DAY | {"days": 1, "allow_empty": allow_empty})
    days = ["2027-03-13"] if allow_empty else ["2027-03-13", "2027-03-14"]
    assert [str(day) for (day,) in lite.rows("day")] == days
    assert sorted(path.stem for path in lite.mill.folder.glob("out/raw/t/*")) == days
    assert warnings.count("came back without rows") == (0 if allow_empty else 2)


def test_days_without_rows_need_no_folder_yet(lite):
    lite.options = {"to": "out"}
    lite.do("create table t (id int, day date)")
    lite.define(mode="by_day", day="day", days=2)
    assert [lite.run().rows for _ in range(2)] == [0, 0]
