import gzip
import io
import json
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal as D

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from tidemill.connectors.files import jsonfile, unpack
from tidemill.connectors.reading import session
from tidemill.connectors.reading.records import encoder
from tidemill.core.errors import TidemillError

RECORDS = [{"id": 1, "name": "Zoë"}, {"id": 2, "name": "Bob"}]
CSV = "id,name\n1,Zoë\n2,Bob\n".encode()
LINES = "".join(json.dumps(record) + "\r\n" for record in RECORDS)


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(**sheets):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return data.getvalue()


def parquet(table):
    pq.write_table(table, data := io.BytesIO())
    return data.getvalue()


SHEET = [["id", "name"], [1, "Zoë"], [2, "Bob"]]
FILES = {
    "t.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"count": 2, "data": RECORDS}),
    "wide.json": json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"),
    "lines.json": LINES,
    "t.jsonl": LINES.encode("utf-8-sig"),
    "t.ndjson.gz": gzip.compress(LINES.encode()),
    "t.csv.gz": gzip.compress(CSV),
    "t.zip": zipped({"out/t.csv": CSV, "README.md": "Hello", "__MACOSX/out/._t.csv": b"\0"}),
    "t.parquet": parquet(pa.Table.from_pylist(RECORDS)),
    "t.xlsx": workbook(Notes=[["Read me"]], Data=[["People"], [], *SHEET]),
    "book.zip": zipped({"t.xlsx": workbook(Data=SHEET)}),
    "export": json.dumps(RECORDS),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_table(read, name):
    assert read(FILES[name], name).to_pylist() == RECORDS


@pytest.mark.parametrize(
    ("name", "content", "message", "options"),
    [
        ("t.xlsx", workbook(A=[["a", "b"], [1, 2]], B=SHEET), "Set 'sheet' to one of: A, B", {"sheet": "b"}),
        ("t.json", json.dumps({"a": [{"x": 1}], "b": {"c": RECORDS}, "id": 1}), "Set 'records'", {"records": "b.c"}),
        ("t.zip", zipped({"a.csv": CSV, "b.json": "[]"}), "different formats", {"member": "*.csv"}),
    ],
    ids=["sheet", "records", "member"],
)
def test_a_file_with_several_tables_needs_an_option(read, name, content, message, options):
    with pytest.raises(TidemillError, match=message):
        read(content, name)
    assert read(content, name, **options).to_pylist() == RECORDS


BROKEN = {
    "t.csv.gz": (gzip.compress(CSV)[:-9], "cannot be unpacked"),
    "t.zip": (zipped({"t.csv": CSV})[:-30], "cannot be unpacked"),
    "t.parquet": (FILES["t.parquet"][:-9], "not a sound Parquet file"),
    "t.xlsx": (CSV, "not a sound XLSX workbook"),
    "t.jsonl": (LINES + '{"id": 3,}\n', "Line 3 is not valid JSON"),
    "t.json": ('[\n{"id": 1},\n{"id": NaN}]', "Line 3 is not valid JSON"),
    "deep.json": ('[{"a": ' + "[" * 40 + "]" * 40 + "}]", "nested over 32 levels"),
    "deeper.json": ("[" * 100_000 + "]" * 100_000, "nested over 32 levels"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_named(read, name):
    with pytest.raises(TidemillError, match=BROKEN[name][1]):
        read(BROKEN[name][0], name)


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped({"t.csv": data})], ids=["gzip", "zip"])
def test_unpacking_has_a_limit(read, monkeypatch, pack):
    monkeypatch.setattr(unpack, "FREE_SIZE", 1 << 20)
    with pytest.raises(TidemillError, match="over 300 times its size"):
        read(pack(b"0" * (8 << 20)), "t.packed")


def test_cells_keep_their_meaning(read):
    rows = [
        ["price", "typed", "zip", "day", "at", "ok", "tiny"],
        [1.234, "1.234,50", "01220", date(2027, 4, 3), datetime(2027, 4, 3, 8, 30), True, 1e-7],
    ]
    assert list(read(workbook(Data=rows), "t.xlsx").to_pylist()[0].values()) == [
        *(D("1.234"), D("1234.50"), "01220", date(2027, 4, 3), datetime(2027, 4, 3, 8, 30), True, D("0.0000001"))
    ]


@pytest.mark.parametrize("together", [1000, 1])
def test_json_values_arrive_exactly_and_nested(read, monkeypatch, together):
    monkeypatch.setattr(session, "CHUNK_BYTES", together)
    monkeypatch.setattr(jsonfile, "PAGE_RECORDS", together)
    content = """[
      {"id": 9007199254740993, "n": 1, "code": "42", "at": "2027-01-02T03:04:05Z", "mixed": 1.10,
       "who": {"zip": "01220", "any": 5}, "items": [], "none": {}, "blank": "", "gap": ""},
      {"id": 123456789012345678901234567890, "n": 1234567.123456789012345678, "mixed": {"a": [1.50]},
       "who": null, "items": [{"price": 1}, null], "ID": true, "gap": 4},
      {"id": 3, "mixed": "x", "who": {"born": "1990-01-02", "any": "b"}, "items": [{"price": 0.1, "sku": "A"}]}
    ]"""
    assert read(content, "t.json").to_pydict() == {
        "id": [9007199254740993, 123456789012345678901234567890, 3],
        "n": [1, D("1234567.123456789012345678"), None],
        "code": ["42", None, None],
        "at": [datetime(2027, 1, 2, 3, 4, 5, tzinfo=UTC), None, None],
        "mixed": ["1.10", '{"a":[1.50]}', "x"],
        "who": [{"zip": "01220", "any": "5", "born": None}, None, {"zip": None, "any": "b", "born": date(1990, 1, 2)}],
        "items": [[], [{"price": 1, "sku": None}, None], [{"price": D("0.1"), "sku": "A"}]],
        "none": [None, None, None],
        "blank": ["", None, None],
        "gap": [None, 4, None],
        "ID_2": [None, True, None],
    }


def test_types_apply_to_json_too(read):
    rows = read(
        '[{"n": "12.50", "day": "25/06/2027", "id": 7}]', "t.json", types={"n": "number", "day": "date", "id": "text"}
    )
    assert rows.to_pylist() == [{"n": D("12.50"), "day": date(2027, 6, 25), "id": "7"}]


@pytest.mark.parametrize("together", [1000, 1])
def test_so_do_nulls(read, monkeypatch, together):
    monkeypatch.setattr(session, "CHUNK_BYTES", together)
    monkeypatch.setattr(jsonfile, "PAGE_RECORDS", together)
    content = json.dumps([{"n": 1.5, "word": "a"}, {"n": "n/a", "word": "n/a"}, {"n": -999, "word": "b"}])
    assert read(content, "t.json", nulls=["n/a", -999]).to_pydict() == {
        "n": [D("1.5"), None, None],
        "word": ["a", None, "b"],
    }


@pytest.mark.parametrize("name", ["t.csv", "t.json", "t.jsonl"])
def test_an_empty_file_is_pointed_out(read, name):
    assert (len(read("", name)), read.fetch.report.warnings) == (0, [f"{name} is empty."])


NUMBERS = st.integers(-(10**20), 10**20) | st.integers(0, 9)
FRACTIONS = st.decimals(-999, 999, places=3) | st.decimals(-(10**9), 10**9, places=9) | NUMBERS
TEXTS = st.sampled_from(["a", "é\n", "007", "x 1.5"])
LINE = st.fixed_dictionaries({}, optional={"n": st.none() | FRACTIONS, "tags": st.lists(st.none() | TEXTS, max_size=2)})
RECORD = st.fixed_dictionaries(
    {"id": NUMBERS, "lines": st.none() | st.lists(st.none() | LINE.filter(bool), max_size=2)},
    optional={"n": FRACTIONS, "text": TEXTS, "ok": st.booleans()},
)


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


@settings(max_examples=80)
@given(records=st.lists(RECORD, min_size=1, max_size=6), together=st.sampled_from([1, 2, 1000]))
def test_any_records_survive_however_they_are_grouped(read, monkeypatch, records, together):
    monkeypatch.setattr(session, "CHUNK_BYTES", 1)
    monkeypatch.setattr(jsonfile, "PAGE_RECORDS", together)
    assert without_nulls(read(encoder.encode(records), "t.json").to_pylist()) == without_nulls(records)


def without_values(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


@pytest.mark.parametrize("save", [without_values, lambda rows: workbook(Data=rows)], ids=["no value", "zero"])
def test_a_formula_that_was_never_calculated_is_null_and_named(read, save):
    rows = read(save([["n", "twice"], [0, 0], [2, "=A3*2"], [3, "=A4*2"]]), "t.xlsx")
    assert rows.to_pydict() == {"n": [0, 2, 3], "twice": [0, None, None]}
    [warning] = read.fetch.report.warnings
    assert warning.startswith("t.xlsx: 2 formulas, from cell B3, had no calculated value and became NULL.")
    totalled = read(save([["who", "n"], ["Zoë", 1], ["Bob", 2], ["Total", "=SUM(B2:B3)"]]), "t.xlsx", footer=1)
    assert totalled.to_pydict() == {"who": ["Zoë", "Bob"], "n": [1, 2]}


def test_a_calculated_formula_gives_its_value(read):
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["n", 0, 2])
        sheet.write("B1", "twice")
        sheet.write_formula("B2", "=A2*2", value=0)
        sheet.write_formula("B3", "=A3*2", value=4)
    assert read(data.getvalue(), "t.xlsx").to_pydict() == {"n": [0, 2], "twice": [0, 4]}
    assert read.fetch.report.warnings == []


def test_an_array_formula_that_was_never_calculated_is_null_in_all_its_cells(read):
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["n", "twice"])
        sheet.write_column("A2", [0, 2, 3])
        sheet.write_array_formula("B2:B3", "{=A2:A3*2}")
        sheet.write("B4", 0)
    assert read(data.getvalue(), "t.xlsx").to_pydict() == {"n": [0, 2, 3], "twice": [None, None, 0]}
