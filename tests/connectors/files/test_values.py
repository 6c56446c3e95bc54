from datetime import UTC, date, datetime
from decimal import Decimal as D

import pyarrow as pa
import pytest

from tidemill.connectors.files import delimited
from tidemill.core.errors import TidemillError


@pytest.fixture(params=["whole", "row by row"])
def column(request, read, monkeypatch):
    """The result must not depend on which values are surveyed together."""
    if request.param == "row by row":
        monkeypatch.setattr(delimited, "PIECE", 1)

    def column(cells, **options):
        content = "id\tv\n" + "".join(f"{index}\t{cell}\n" for index, cell in enumerate(cells))
        values = read(content, **options)["v"].to_pylist()
        column.warnings = read.fetch.report.warnings
        return [(type(value), value) for value in values]

    return column


def typed(values):
    return [(type(value), value) for value in values]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "-2", "9007199254740993"], [1, -2, 9007199254740993]),
        (["89014103211118510720", "1"], [D("89014103211118510720"), D(1)]),
        (["12", "NA", "19.99"], [D(12), None, D("19.99")]),
        (["1234567.123456789012345678"], [D("1234567.123456789012345678")]),
        (["10.357019999999999", "0.1", "3"], [10.357019999999999, 0.1, 3.0]),
        (["1e3", "1012.5", "1.5E-3"], [D(1000), D("1012.5"), D("0.0015")]),
        (["1.5e300", "2"], [1.5e300, 2.0]),
        (["1.234", "12,5"], [D(1234), D("12.5")]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1.234", "0.500"], [D("1.234"), D("0.5")]),
        (["1 234,5", "1’000"], [D("1234.5"), D(1000)]),
        (["12,34,567.5", " .5 "], [D("1234567.5"), D("0.5")]),
        (["+5", "−3", "2-", "(4)"], [5, -3, -2, -4]),
        (["TRUE", "false", ""], [True, False, None]),
        (["05/01/2027", "25/06/2027"], [date(2027, 1, 5), date(2027, 6, 25)]),
        (["01/05/2027", "06/25/2027"], [date(2027, 1, 5), date(2027, 6, 25)]),
        (["03/03/2027", "2027/1/2", "9-Sept-2027"], [date(2027, 3, 3), date(2027, 1, 2), date(2027, 9, 9)]),
        (["25/06/24", "01/02/70"], [date(2024, 6, 25), date(1970, 2, 1)]),
        (["2027-01-02", "2027-01-02 03:04:05.5"], [datetime(2027, 1, 2), datetime(2027, 1, 2, 3, 4, 5, 500000)]),
        (["1/25/2027 12:05 AM", "1/2/2027 1:05:09 pm"], [datetime(2027, 1, 25, 0, 5), datetime(2027, 1, 2, 13, 5, 9)]),
        (["2027-01-02T10:00+02:00", "2027-01-02 08:00:00 UTC"], [datetime(2027, 1, 2, 8, tzinfo=UTC)] * 2),
    ],
)
def test_values_arrive_exactly(column, cells, values):
    assert column(cells) == typed(values)


@pytest.mark.parametrize(
    "cells",
    [
        ["94107", "01220"],
        ["+4930123456", "+14155550100"],
        ["12E3", "45E1", "1000"],
        ["US", "NA", "NO"],
        ["NA", "NA"],
        ["F", "F"],
        ["0x1F", "0x20"],
        ["1.2.3", "1.10.24"],
        ["10.0.0.1", "192.168.100.200"],
        ["172.116.100.201", "192.168.100.200"],
        ["612 345 678", "699 000 111"],
        ["1" * 39, "2"],
        ["2027-01-02 10:00", "2027-01-02 10:00Z"],
        ["2027-01-02 10:00:00.123456789"],
    ],
)
def test_what_only_looks_like_a_type_stays_text(column, cells):
    assert column(cells) == typed(cells)


@pytest.mark.parametrize(
    "cells",
    [["1", "NA", "1,000,000", "3", "soon"], ["1.5", "2.5", "1,5"], ["2027-01-01", "2027-01-02", "2027-02-30"]],
)
def test_an_odd_value_keeps_every_spelling_and_is_named(column, cells):
    assert column(cells) == typed(cells)
    assert f"'v' is loaded as text, because '{cells[-1]}'" in column.warnings[0]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["$1234.50", "-$19.99", "$-5"], "it has currency signs"),
        (["１２３４．５０", "７"], "'１２３４．５０' has other digits than 0 to 9"),
        (["٢٠٢٧-٠١-٠٥"], "'٢٠٢٧-٠١-٠٥' has other digits"),
    ],
)
def test_numbers_that_stay_text_say_why(column, cells, cause):
    assert column(cells) == typed(cells)
    [warning] = column.warnings
    assert f"'v' is loaded as text, because {cause}" in warning


@pytest.mark.parametrize(
    ("cells", "message", "options", "values"),
    [
        (["250", "1.234"], "'v' holds '1.234'.*decimal: \",\"", {"decimal": ","}, [250, 1234]),
        (["1,234"], "'v' holds '1,234'", {"types": {"v": {"decimal": ","}}}, [D("1.234")]),
        (["03/04/2027"], "'v' holds '03/04/2027'.*dates: \"mdy\"", {"dates": "mdy"}, [date(2027, 3, 4)]),
    ],
)
def test_two_readings_need_an_option(column, cells, message, options, values):
    with pytest.raises(TidemillError, match=message):
        column(cells)
    assert column(cells, **options) == typed(values)


def test_other_columns_settle_a_doubt(read):
    rows = read("a;b;c;d\n1.234;0,5;03/04/2027;25/04/2027\n").to_pylist()
    assert rows == [{"a": 1234, "b": D("0.5"), "c": date(2027, 4, 3), "d": date(2027, 4, 25)}]
    assert "Reading 'c' (03/04/2027) with the day first, as in the other columns." in read.fetch.report.lines


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["007", "12"], {"types": {"v": "int"}}, [7, 12]),
        (["$1,200.50", "-$3", "4 €"], {"types": {"v": "number"}}, [D("1200.5"), D(-3), D(4)]),
        (["1", "2.5"], {"types": {"v": "double"}}, [1.0, 2.5]),
        (["Y", "no", "1"], {"types": {"v": "boolean"}}, [True, False, True]),
        (["20270102"], {"types": {"v": "date"}}, [date(2027, 1, 2)]),
        (["N1", "NA", "?"], {"nulls": ["NA", "?"]}, ["N1", None, None]),
        (["5", "-999"], {"nulls": [-999]}, [5, None]),
    ],
)
def test_options_for_a_column(column, cells, options, values):
    assert column(cells, **options) == typed(values)


@pytest.mark.parametrize(
    ("cells", "declared"),
    [
        (["1", "19.99"], "integer"),
        (["1", "many"], "integer"),
        (["1.25"], "decimal(5,1)"),
        (["12345.5"], "decimal(5,1)"),
        (["2027-01-02 10:00"], "date"),
        (["2027-01-02 10:00Z"], "timestamp"),
        (["2027-01-02 10:00"], "timestamptz"),
    ],
)
def test_a_declared_type_never_rounds_or_shifts(column, cells, declared):
    with pytest.raises(TidemillError, match="'v' cannot be read as"):
        column(cells, types={"v": declared})


def test_declared_and_unknown_types(read):
    schema = read("a,b,c\n5,,\n", types={"a": "decimal(12, 2)", "b": "date"}).schema
    assert schema.types == [pa.decimal128(12, 2), pa.date32(), pa.null()]
