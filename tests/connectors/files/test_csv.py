import csv
import io
import re
from datetime import date
from decimal import Decimal
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidemill.connectors.files import delimited
from tidemill.core.errors import TidemillError

HEADER = "id,name,amount,day,note\n"
BODY = '1,Zoë Müller,1234.50,2027-01-05,5 € off\n2,Bob,-19.99,2027-02-21,"a, b"\n3,Eve,,2027-03-07,\n'
CLEAN = HEADER + BODY
ROWS = [
    {"id": 1, "name": "Zoë Müller", "amount": Decimal("1234.50"), "day": date(2027, 1, 5), "note": "5 € off"},
    {"id": 2, "name": "Bob", "amount": Decimal("-19.99"), "day": date(2027, 2, 21), "note": "a, b"},
    {"id": 3, "name": "Eve", "amount": None, "day": date(2027, 3, 7), "note": None},
]
GERMAN = """id;name;amount;day;note
1;Zoë Müller;1.234,50;05.01.2027;5 € off
2;Bob;-19,99;21.02.2027;a, b
3;Eve;;7.3.2027;
"""


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def resaved(**dialect):
    return written(csv.reader(io.StringIO(CLEAN)), **dialect)


SAVED = {
    "clean": CLEAN,
    "german": GERMAN,
    "separator hint": "sep=;\n" + GERMAN,
    "tabs": resaved(delimiter="\t"),
    "pipes": resaved(delimiter="|"),
    "all quoted": resaved(quoting=csv.QUOTE_ALL),
    "all quoted, with a mark": resaved(quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": HEADER.replace("\n", "\r\n") + BODY.rstrip(),
    **{name: CLEAN.encode(name) for name in ("cp1252", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")},
    "title": "Sales report\n\n" + CLEAN,
    "padded titles": "Sales report,,,,\nPrinted:,2027-04-01,,,\n,,,,\n" + CLEAN,
    "title with a comma": "Sales, by day\n" + CLEAN,
    "comment": "# made by a script\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n2", "\n,,,,\n\n  \n2") + ",,\n\x1a",
    "spaced header": " id , name,amount ,day,note\xa0\n" + BODY,
    "typed by hand": re.sub(",(?! b)", ", ", CLEAN),
    "delimiter ends each line": CLEAN.replace("\n", ",\n"),
    "delimiter ends each row": HEADER + BODY.replace("\n", ",\n"),
    "blank first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "joined files": CLEAN.replace("\n3", f"\n{HEADER}3"),
    "NA": CLEAN.replace("Eve,,", "Eve,NA,"),
    "thousands": CLEAN.replace("1234.50", '"1,234.50"'),
    "accounting": CLEAN.replace("-19.99", "(19.99)"),
    "month first": re.sub(r"2027-0(\d)-0?(\d+)", r"\1/\2/2027", CLEAN),
    "month names": CLEAN.replace("2027-01-05", "5 Jan 2027").replace("2027-02-21", '"February 21st, 2027"'),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_same_table(read, content):
    assert read(content).to_pylist() == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n" + "1,2,3\n" * 5 + "1,2,3,4\n", "'drop': t.csv: Line 7 has 4 fields, but the header has 3"),
        ('a,b\r\n1,"x\r\ny"\r\n2,z\r\n3\r\n', "Line 5 has 1 field"),
        ("a,b\n1,2,3\n4,5,6\n", "Line 2 has 3 fields, but the header has 2"),
        ("a,b,c\nx,y,z,w\nq,r,s,t\n", "Line 2 has 4 fields, but the header has 3"),
        ('a,b\n1,x\n2,"open\n3,y\n', "Line 3 has a quote that is not closed"),
        ('a,b\n1,"open\n2,"x"\n', "Line 2 has a quote that is not closed"),
        ('a,b\n1,"Big" Joe\n', "Line 2 has a quote"),
        (BODY, "Line 1 looks like data.*'header'"),
        (CLEAN + "Total,,1214.51,,\n", "looks like a total.*footer: 1"),
        ("<!DOCTYPE html><p>Sign in</p>", "web page"),
    ],
)
def test_what_cannot_be_read_is_named(read, content, message):
    with pytest.raises(TidemillError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (BODY, {"header": 0, "names": list(ROWS[0])}),
        ("x,y,z,v,w\n" + CLEAN, {"header": 2}),
        (CLEAN + "Total,,1214.51,,\nPrinted today\n\n", {"footer": 2}),
        (resaved(delimiter="~", quotechar="'", quoting=csv.QUOTE_ALL), {"delimiter": "~", "quote": "'"}),
        (CLEAN.encode("mac_roman"), {"encoding": "mac_roman"}),
    ],
)
def test_options_settle_the_layout(read, content, options):
    assert read(content, **options).to_pylist() == ROWS


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("a,A,,a\n1,2,3,4\n", {"a": [1], "A_2": [2], "column_3": [3], "a_3": [4]}),
        (",value\n0,5\n1,6\n", {"column_1": [0, 1], "value": [5, 6]}),
        ("land,2026,2027\nFR,5,6\n", {"land": ["FR"], "2026": [5], "2027": [6]}),
        ("name\nAnn\nBob; Eve\nJoe\n", {"name": ["Ann", "Bob; Eve", "Joe"]}),
        ('part,size\nnail,5" long\n', {"part": ["nail"], "size": ['5" long']}),
        ("id,,\n1,a,b\n2,c,d\n", {"id": [1, 2], "column_2": ["a", "c"], "column_3": ["b", "d"]}),
        ("Title\n" * 7 + "\na;b\n1;2\n", {"a": [1], "b": [2]}),
        ('zip,n\n="01220",1\n  , \n"=""94107""",2\n', {"zip": ["01220", "94107"], "n": [1, 2]}),
        ("a,b\n", {"a": [], "b": []}),
        ("a,b,c\nx,,\ny,z,w\n", {"a": ["x", "y"], "b": [None, "z"], "c": [None, "w"]}),
    ],
)
def test_headers(read, content, columns):
    assert read(content).to_pydict() == columns


def test_text_keeps_its_spaces(read):
    assert read("id,code\n1,  a \n2, 7 \n", types={"code": "text"})["code"].to_pylist() == ["  a ", " 7 "]


def test_the_first_accent_may_come_late(read):
    rows = read(("id,city\n" + "1,Paris\n" * 200_000 + "2,São Paulo\n").encode("cp1252"))
    assert rows["city"][-1].as_py() == "São Paulo"
    assert "read as windows-1252. If 'São' looks wrong, set 'encoding'" in read.fetch.report.warnings[0]


def test_an_excluded_column_is_never_looked_at(read):
    rows = read("id,SSN,ssn\n1,1.234,x\n", exclude=["ssn"])
    assert rows.to_pydict() == {"id": [1]}
    assert read.fetch.left_out == {"SSN", "ssn_2"}


def test_a_row_past_the_limit_is_refused(read):
    with pytest.raises(TidemillError, match="line 3 is over 32 MB"):
        read('a,b\n1,x\n2,"' + "x\n" * (17 << 20))


@settings(max_examples=100)
@given(
    rows=st.lists(st.lists(st.text('ab,"\n\r é;', max_size=6).map("x{}".format), min_size=2, max_size=2), max_size=12),
    piece=st.integers(1, 40),
)
def test_any_text_survives_wherever_the_pieces_are_cut(read, monkeypatch, rows, piece):
    monkeypatch.setattr(delimited, "PIECE", piece)
    table = read(written([["one", "two"], *rows]), delimiter=",", header=1, footer=0)
    assert [list(row.values()) for row in table.to_pylist()] == rows


def test_the_quick_look_at_quotes_passes_just_the_rows_whose_quotes_enclose_fields():
    field = r'(?:"(?:[^"]|"")*"|[^",\n]*)'
    sound = re.compile(rf"{field}(?:[,\n]{field})*")
    for text in ("".join(letters) for length in range(1, 7) for letters in product('a",\n', repeat=length)):
        passed = delimited._plainly_quoted(text.encode() + b'"x', len(text), b'"', b",")
        assert passed == bool(sound.fullmatch(text)), text


def test_a_row_of_units_is_named_and_can_be_left_out(read):
    content = HEADER + ",,EUR,,\n" + BODY
    assert len(read(content)) == 4
    assert "line 2 looks like units or a second header" in read.fetch.report.warnings[0]
    assert "set header: 2 and list the columns under 'names'" in read.fetch.report.warnings[0]
    assert read(content, header=2, names=list(ROWS[0])).to_pylist() == ROWS
    assert read.fetch.report.warnings == []
    assert len(read(HEADER + ",Ann,n/a,,\n" + BODY)) == 4
    assert read.fetch.report.warnings == []
