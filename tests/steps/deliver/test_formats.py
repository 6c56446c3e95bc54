import csv
import io
import json
import zipfile
from datetime import UTC, date, datetime, time
from decimal import Decimal

import openpyxl
import pyarrow.parquet
import pytest

from tidemill.core.errors import BadInput, TidemillError
from tidemill.steps.deliver import workbook
from tidemill.warehouse.protocol import literal

VALUES = """
    select 'Zoë 東京' as "=name", '=1+1' as formula, '<r><t>x</t></r>' as markup, '+4930123' as phone, -5 as minus,
        9007199254740993 as id, 19.90 as price, 1234567.123456789012345678 as wide, 0.0000000::decimal(18, 9) as zero,
        date '2027-01-04' as day, 'infinity'::date as never, timestamptz '2027-01-04 08:00Z' as moment, true as yes,
        null::int as nothing, [1, 2] as list, interval 90 minutes as span,
        '00000000-0000-0000-0000-00000000000a'::uuid as uuid
"""


def deliver(mill, path, **options):
    definition = {"to": [{"via": "out", "path": path}], **options}
    project = {"workspace": {"timezone": "Asia/Tokyo"}, "connections": {"out": {"kind": "files", "path": "out"}}}
    mill.define(json.dumps(project | {"jobs": {"report": {"deliver": definition}}}))
    return mill.run("report", slot=datetime(2027, 1, 4, 20, tzinfo=UTC))


def test_csv_holds_the_values_opens_in_excel_and_runs_no_formula(mill):
    ran = deliver(mill, "{year}/r-{date}.csv", query=VALUES)
    data = (mill.folder / "out/2027/r-2027-01-05.csv").read_bytes()
    assert data.startswith(b"\xef\xbb\xbf")
    assert list(csv.DictReader(io.StringIO(data.decode("utf-8-sig")))) == [
        {
            **{
                "'=name": "Zoë 東京",
                "formula": "'=1+1",
                "markup": "<r><t>x</t></r>",
                "phone": "+4930123",
                "minus": "-5",
            },
            **{"id": "9007199254740993", "price": "19.90", "wide": "1234567.123456789012345678", "zero": "0.000000000"},
            **{"day": "2027-01-04", "never": "infinity", "moment": "2027-01-04 17:00:00+09:00", "yes": "true"},
            **{"nothing": "", "list": "[1,2]", "span": "P0M0DT5400S", "uuid": "00000000-0000-0000-0000-00000000000a"},
        }
    ]
    assert ran.warnings == ["2 texts in report start like a formula, and have a ' before them. XLSX needs none."]


def test_a_workbook_has_typed_cells_and_text_where_a_cell_would_change_the_value(mill):
    ran = deliver(mill, "r.xlsx", queries={"Values: all/any?": VALUES, "history": 'select 1 as "<r>&</r>" where false'})
    book = openpyxl.load_workbook(mill.folder / "out/r.xlsx")
    assert book.sheetnames == ["Values  all any", "history 2"]
    assert list(book.worksheets[1].values) == [("<r>&</r>",)]
    sheet = book.worksheets[0]
    assert {header.value: cell.value for header, cell in sheet.columns} == {
        **{"=name": "Zoë 東京", "formula": "=1+1", "markup": "<r><t>x</t></r>", "phone": "+4930123", "minus": -5},
        **{"id": "9007199254740993", "price": 19.9, "wide": "1234567.123456789012345678", "zero": 0},
        **{"day": datetime(2027, 1, 4), "never": "infinity", "moment": datetime(2027, 1, 4, 17), "yes": True},
        **{"nothing": None, "list": "[1,2]", "span": "P0M0DT5400S", "uuid": "00000000-0000-0000-0000-00000000000a"},
    }
    assert not [cell for row in sheet for cell in row if cell.data_type == "f"]
    assert (sheet.freeze_panes, sheet["G2"].number_format) == ("A2", "#,##0.00")
    assert sheet.column_dimensions["H"].width > 26
    assert [warning.split()[6] for warning in ran.warnings] == ["id", "wide", "never"]


CELLS = {
    "timestamp": {
        "1969-12-31 06:00:00.25": datetime(1969, 12, 31, 6, 0, 0, 250_000),
        "1900-03-01": datetime(1900, 3, 1),
        "1900-02-28 23:00:00": "1900-02-28 23:00:00",
        "1960-01-01 23:59:59.5": "1960-01-01 23:59:59.500000",
    },
    "timestamp_ns": {"2027-01-04 08:00:00": datetime(2027, 1, 4, 8), "2027-01-04 08:00:00.000000001": ...},
    "timestamptz": {"2050-07-01 00:00Z": datetime(2050, 7, 1, 9), "-infinity": ...},
    "date": {"9999-12-31": datetime(9999, 12, 31), "1899-12-31": ...},
    "time": {"12:30:00": time(12, 30), "24:00:00": ...},
    "ubigint": {"999999999999999": 999999999999999, "1000000000000000": ..., "18446744073709551615": ...},
    "decimal(38, 9)": {"-0.00000001": -1e-8, "123456789012345": 123456789012345, "1234567.123456789": ...},
    "double": {"0.30000000000000004": 0.30000000000000004, "1e300": 1e300, "NaN": ...},
    "text": {" a & <b>\n": ..., "a\x0b_x0041_x0042_": "a_x000B__x005F_x0041_x005F_x0042_"},
}


def test_each_cell_of_a_column_is_typed_or_text_by_its_own_value(mill):
    queries = {
        kind: f"select unnest([{', '.join(map(literal, cells))}, null])::{kind} as v" for kind, cells in CELLS.items()
    }
    deliver(mill, "r.xlsx", queries=queries | {"many": "from range(33_000)"})
    *sheets, many = openpyxl.load_workbook(mill.folder / "out/r.xlsx", read_only=True)
    for sheet, cells in zip(sheets, CELLS.values(), strict=True):
        expected = [text if value is ... else value for text, value in cells.items()]
        assert [value for (value,) in sheet.values] == ["v", *expected, None]
    assert list(many.values)[1:] == [(n,) for n in range(33_000)]


def test_json_parquet_and_html(mill):
    for ending in ("json", "parquet", "html"):
        deliver(mill, f"r.{ending}", query=VALUES, title="<i>Title</i>")
    [row] = json.loads((mill.folder / "out/r.json").read_text(), parse_float=Decimal)
    assert (row["id"], row["wide"], row["list"]) == (9007199254740993, Decimal("1234567.123456789012345678"), [1, 2])
    table = pyarrow.parquet.read_table(mill.folder / "out/r.parquet", columns=["wide", "day"])
    assert table.to_pylist() == [{"wide": row["wide"], "day": date(2027, 1, 4)}]
    page = (mill.folder / "out/r.html").read_text()
    assert "&lt;r&gt;&lt;t&gt;x" in page
    assert "<i>" not in page


def test_several_queries_give_a_zip_of_tables_or_one_object(mill):
    queries = {"../One": "select 1 as n", "Two": "select null::int as n"}
    deliver(mill, "r", queries=queries)
    with zipfile.ZipFile(mill.folder / "out/r.zip") as archive:
        assert {name: archive.read(name)[3:] for name in archive.namelist()} == {
            "one.csv": b'"n"\n1\n',
            "two.csv": b'"n"\n""\n',
        }
    deliver(mill, "r.json", queries=queries)
    assert json.loads((mill.folder / "out/r.json").read_text()) == {"../One": [{"n": 1}], "Two": [{"n": None}]}


def test_what_a_sheet_cannot_hold_is_an_error_and_nothing_is_delivered(mill, monkeypatch):
    with pytest.raises(TidemillError, match="Row 1 of long is longer than a cell holds"):
        deliver(mill, "r.xlsx", query="select repeat('x', 32768) as long")
    monkeypatch.setattr(workbook, "MAX_ROWS", 100)
    with pytest.raises(TidemillError, match="more rows than a sheet holds"):
        deliver(mill, "r.xlsx", query="from range(101)")
    assert not (mill.folder / "out").exists()


def test_a_query_that_fails_late_leaves_no_half_of_a_report(mill):
    with pytest.raises(TidemillError, match="too far"):
        deliver(mill, "r.csv", query="select if(range < 3000000, range, error('too far')) from range(3000001)")
    assert list(mill.folder.rglob("*.csv")) == []


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"query": "select 1", "skip_empty": True}, None),
        ({"query": "select 1 where false"}, None),
        ({"query": "select 1 where false", "skip_empty": True}, "There are no rows to send"),
        ({"query": "select 1", "only_if": "select 2 > 1"}, None),
        ({"query": "select 1", "only_if": "select 1 > 2"}, "Its condition does not hold"),
    ],
)
def test_when_it_is_skipped(mill, options, reason):
    assert deliver(mill, "r.csv", **options).results["render"].skipped == reason
    assert (mill.folder / "out/r.csv").exists() == (reason is None)


@pytest.mark.parametrize(
    ("path", "options", "words"),
    [
        ("../r.csv", {}, "not a path inside"),
        ("r-{dat}.csv", {}, "Did you mean 'date'"),
        ("r.csv", {"format": "xlsx"}, "is a .xlsx file"),
        ("r.csv", {"query": "delete from t"}, "SELECT"),
    ],
)
def test_mistakes(mill, path, options, words):
    with pytest.raises(BadInput, match=words):
        deliver(mill, path, **{"query": "select 1"} | options)


def test_the_last_moment_of_a_day_stays_in_that_day(mill):
    deliver(mill, "r.xlsx", query="select timestamp '2027-01-04 23:59:59.999999' as a, time '23:59:59' as b")
    moment, clock = (cell.value for cell in openpyxl.load_workbook(mill.folder / "out/r.xlsx").active[2])
    assert (moment, str(clock)) == ("2027-01-04 23:59:59.999999", "23:59:59")
