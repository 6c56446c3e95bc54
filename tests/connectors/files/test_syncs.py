"""Whole syncs from a folder."""

import json
import os
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.sources import read_source
from tidemill.connectors.files import delimited
from tidemill.core.errors import BadInput, TidemillError


@pytest.fixture
def sync(mill, drop):
    def sync(files=None, **options):
        """Saves the files, each newer than the last, and runs the sync."""
        for name, content in (files or {}).items():
            (drop / name).write_text(content)
            sync.clock += 10
            os.utime(drop / name, (sync.clock, sync.clock))
        sync.options = options or sync.options
        job = {"sync": {"from": "drop", "tables": {"t": sync.options}}}
        mill.define(json.dumps({"connections": {"drop": {"kind": "files", "path": "data"}}, "jobs": {"j": job}}))
        return mill.run("j")

    sync.clock, sync.options = 1_700_000_000, {}
    return sync


def rows(mill):
    return [tuple(row.values()) for row in mill.sql("select * from raw.t order by all")]


def test_a_table_finds_the_file_of_its_name(sync, mill):
    assert sync({"T.csv": "id,zip,price\n1,01220,1.50\n", "other.csv": "x\n1\n"}).rows == 1
    assert rows(mill) == [(1, "01220", Decimal("1.50"))]


def test_parquet_files(sync, mill, drop):
    wide = Decimal("1234567.123456789012345678")
    pq.write_table(pa.table({"id": pa.array([1], pa.int32()), "v": [wide]}), drop / "a.parquet")
    pq.write_table(pa.table({"id": [9007199254740993]}), drop / "b.parquet")
    sync(path="*.parquet", file_column="file")
    assert mill.sql("select id, v, file from raw.t order by id") == [
        {"id": 1, "v": wide, "file": "a.parquet"},
        {"id": 9007199254740993, "v": None, "file": "b.parquet"},
    ]


def test_many_small_files_make_one_table(sync, mill):
    files = {f"{n}.csv": f"id,v\n{n},{n}\n" if n % 2 else f"V;ID\n{n};{n}\n" for n in range(520)}
    assert sync(files | {"notes.md": "Hello"}, path="*").warnings == []
    assert mill.sql("select count(*) n, sum(id - v) d from raw.t") == [{"n": 520, "d": 0}]


def test_a_late_value_widens_the_column_and_no_row_comes_twice(sync, mill, monkeypatch):
    monkeypatch.setattr(delimited, "PIECE", 16)
    assert sync({"t.csv": "zip,amount\n" + "94107,12\n" * 20 + "01220,19.99\n"}).rows == 21
    assert rows(mill) == [("01220", Decimal("19.99"))] + [("94107", 12)] * 20


def test_append_reads_each_row_once(sync, mill, drop):
    assert sync({"a.csv": "id\n1\n"}, path="*.csv", mode="append").rows == 1
    assert sync().rows == 0
    assert sync({"b.csv": "id\n2"}).rows == 1
    assert sync({"a.csv": "id\n1\n"}).rows == 0, "only touched"
    assert sync({"a.csv": "id\n1\n3\n", "b.csv": "id\n2\n4\n"}).rows == 2, "grown"
    for path in drop.iterdir():
        path.unlink()
    assert sync().rows == 0
    assert rows(mill) == [(1,), (2,), (3,), (4,)]


@pytest.mark.parametrize(
    ("name", "first", "added", "encoding"),
    [
        ("t.jsonl", '{"id": 1}\n', '{"id": 2}\n', "utf-8"),
        ("t.csv", "id,city\n1,Malmö\n", "2,Köln\n", "cp1252"),
        ("t.csv", "id,city\r\n1,上海\r\n", "2,Köln\r\n", "utf-16"),
        ("t.csv", "id,city\n1,上海\n", "2,Köln\n", "utf-16-be"),
        ("t.csv", "id,city\r1,Malmö\r", "2,Köln\r", "cp1252"),
        ("t.csv", "id, city\n1, Rome\n", "2, Oslo\n", "utf-8"),
    ],
)
def test_only_the_new_lines_of_a_grown_file_are_appended(sync, mill, drop, name, first, added, encoding):
    for text in (first, first + added):
        (drop / name).write_bytes(text.encode(encoding))
        sync(mode="append")
    assert [row[0] for row in rows(mill)] == [1, 2]


def test_a_rewritten_file_adds_only_the_rows_that_are_new(sync, mill):
    sync({"t.csv": "id\n1\n"}, mode="append")
    assert sync({"t.csv": "id\n12\n1\n"}).rows == 1
    assert rows(mill) == [(1,), (12,)]


def test_in_a_merge_the_newest_file_wins(sync, mill):
    sync({"z.csv": "id,v\n1,old\n2,old\n", "a.csv": "id,v\n1,new\n"}, path="*.csv", mode="merge", key="id")
    assert rows(mill) == [(1, "new"), (2, "old")]
    assert sync({"b.csv": "id,v\n2,newer\n"}).rows == 1


def test_pick_latest(sync, mill):
    sync({"z.csv": "id\n1\n", "a.csv": "id\n2\n"}, path="*.csv", pick="latest")
    assert rows(mill) == [(2,)]


def test_a_day_spread_over_files_stays_whole(sync, mill):
    sync({"a.csv": "day,n\n2027-01-01,1\n"}, path="*.csv", mode="by_day", day="day")
    sync({"b.csv": "day,n\n2027-01-01,2\n"})
    assert rows(mill) == [(date(2027, 1, 1), 1), (date(2027, 1, 1), 2)]


def test_choices_are_kept_for_later_files(sync, mill):
    sync({"a.csv": "day;n;zip\n25/01/2027;0,5;01220\n"}, path="*.csv", mode="append")
    sync({"b.csv": "day;n;zip\n03/04/2027;1.234;94107\n"})
    sync({"c.csv": "day;n;zip\n05/04/2027;NA;\n"})
    assert rows(mill) == [
        (date(2027, 1, 25), Decimal("0.5"), "01220"),
        (date(2027, 4, 3), 1234, "94107"),
        (date(2027, 4, 5), None, None),
    ]


def test_a_corrected_file_gets_its_type_back(sync, mill):
    assert "loaded as text" in sync({"t.csv": "n\n1\n2\nthree\n"}).warnings[0]
    sync({"t.csv": "n\n1\n2\n3\n"})
    assert rows(mill) == [(1,), (2,), (3,)]


def test_a_failed_file_is_read_again(sync, mill):
    with pytest.raises(TidemillError, match=r"b\.csv: Line 2 has 2 fields"):
        sync({"a.csv": "id\n1\n", "b.csv": "id\n2,3\n4\n5\n6\n"}, path="*.csv", mode="append", header=1)
    sync({"b.csv": "id\n2\n"})
    assert rows(mill) == [(1,), (2,)]


def test_a_missing_file_is_not_an_empty_table(sync):
    with pytest.raises(TidemillError, match=r"no file that matches order.csv.*Did you mean 'orders.csv'"):
        sync({"orders.csv": "id\n1\n"}, path="order.csv")


def test_a_personal_column_is_stored_nowhere(sync, mill):
    sync({"t.csv": "id,ssn\n1,078-05-1120\n"}, exclude=["ssn"])
    assert rows(mill) == [(1,)]
    assert [pq.read_schema(path).names for path in mill.folder.glob(".tidemill/**/*.parquet")] == [["id"]]


def test_a_refetch_reads_the_same_lines(mill, drop):
    options, state, asked = {"mode": "append"}, {}, []
    for text in ("id\n1\n", "id\n1\n2\n", "id\n1\n2\n3\n"):
        (drop / "t.csv").write_text(text)
        asked.append(read_source(mill, "drop", options, whole=False, state=state)[1].asked)
    again, _ = read_source(mill, "drop", options, whole=False, state=state, again=asked[1])
    assert again.to_pydict() == {"id": [2]}
    assert len(read_source(mill, "drop", options, whole=False, state=state)[0]) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "../secrets.csv"}, "inside the connection's folder"),
        ({"encoding": "klingon"}, "Unknown encoding"),
        ({"delimiter": "::"}, "one ASCII character"),
        ({"types": {"a": "intger"}}, "Did you mean 'integer'"),
        ({"nulls": [None]}, "in quotes"),
    ],
)
def test_mistakes_in_options(sync, options, message):
    with pytest.raises(BadInput, match=message):
        sync(**options)
