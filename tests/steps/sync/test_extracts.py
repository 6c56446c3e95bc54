from datetime import date
from decimal import Decimal
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tidemill.core.errors import TidemillError
from tidemill.steps.sync import writing
from tidemill.steps.sync.extracts import read_page
from tidemill.steps.sync.parquet import SAMPLE_ROWS
from tidemill.steps.sync.writing import ExtractWriter


def write(folder, *batches):
    warnings = []
    with ExtractWriter(folder, "t", warnings.append) as writer:
        for batch in batches:
            writer.add(pa.record_batch(batch))
        return writer.finish()[None], warnings


@pytest.mark.parametrize(
    ("first", "second", "expected", "warns"),
    [
        (None, 1, [None, 1], False),
        (1, 1.5, [1.0, 1.5], False),
        (2**53 + 1, Decimal("1.25"), [2**53 + 1, Decimal("1.25")], False),
        (2**53 + 1, 1.5, ["9007199254740993", "1.5"], True),
        (Decimal("0.12345678901234567890"), 1.5, ["0.12345678901234567890", "1.5"], True),
        (1, "x", ["1", "x"], True),
        ({"a": 1}, {"b": "x"}, [{"a": 1, "b": None}, {"a": None, "b": "x"}], False),
        ({"a": 1}, [2], ['{"a":1}', "[2]"], True),
    ],
)
def test_batches_of_different_types_make_one_exact_file(tmp_path, first, second, expected, warns):
    path, warnings = write(tmp_path, {"v": [first]}, {"late": [True], "v": [second]})
    assert read_page(path).to_pydict() == {"v": expected, "late": [None, True]}
    assert bool(warnings) == warns
    assert list(tmp_path.iterdir()) == [path]


def test_columns_that_differ_only_in_case_are_refused(tmp_path):
    with pytest.raises(TidemillError, match="'a' and 'A' would be one"):
        write(tmp_path, {"a": [1], "A": [2]})


def test_pages_cross_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "GROUP_BYTES", 1)
    path, _ = write(tmp_path, *({"n": list(range(start, start + 10))} for start in range(0, 50, 10)))
    for offset in (0, 8, 10, 45, 50, 70):
        assert read_page(path, offset, 15)["n"].to_pylist() == list(range(50))[offset : offset + 15]


def test_each_day_gets_one_file_however_its_rows_are_spread(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "GROUP_BYTES", 1)
    days = [date(2027, 1, 2), date(2027, 1, 1)]
    with ExtractWriter(tmp_path, "t", print) as writer:
        for start in (0, 2):
            writer.add(pa.record_batch({"n": [start, start + 1]}), pa.array(days))
        files = writer.finish()
    assert {day: read_page(path)["n"].to_pylist() for day, path in files.items()} == {days[0]: [0, 2], days[1]: [1, 3]}


def test_a_large_extract_keeps_every_value_however_each_column_is_encoded(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "GROUP_ROWS", group := 8 * SAMPLE_ROWS)
    count, random = 2 * group + 7, Random(1)
    rows = pa.table(
        {
            "noise": [random.randbytes(12) for _ in range(count)],
            # The first rows mislead.
            "a.b": ["same" if n < 10_000 else f"other {n}" for n in range(count)],
            "nested": [
                {"kinds": [random.choice(["new", "paid", "sent"])], "n": n} if n % 7 else None for n in range(count)
            ],
        }
    )
    path, _ = write(tmp_path, *rows.to_batches(15_000))
    assert read_page(path, 0, count) == rows
    described = pq.read_metadata(path)
    assert [described.row_group(n).num_rows for n in range(3)] == [group, group, 7]
    noise, _, kinds, number = map(described.row_group(0).column, range(4))
    assert (noise.compression, kinds.has_dictionary_page) == ("UNCOMPRESSED", True)
    assert (number.compression, number.has_dictionary_page) == ("SNAPPY", False)


def test_random_text_is_stored_as_it_is_and_can_be_merged_into(mill):
    random = Random(1)
    rows = {n: f"x{random.randbytes(16).hex()}" for n in range(40_000)}
    mill.define(
        """
        connections: {drop: {kind: files, path: .}}
        jobs: {load: {sync: {from: drop, tables: {t: {path: "*.csv", mode: merge, key: id}}}}}"""
    )
    for name, part in (("a", rows), ("b", {7: "changed"})):
        lines = "".join(f"{key},{token},new,\n" for key, token in part.items())
        (mill.folder / f"{name}.csv").write_text(f"id,token,state,empty\n{lines}")
        mill.run("load")
    assert {row["id"]: row["token"] for row in mill.sql("from raw.t")} == rows | {7: "changed"}
