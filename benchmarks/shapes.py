"""Tables of several shapes, made by DuckDB, and a digest of every value that says whether a copy is exact."""

from copy import copy
from functools import cache

import duckdb
import xlsxwriter

MIXED = "hash(i + {}) % 1000003"
KINDS = (
    f"({MIXED})::bigint",
    f"'user' || {MIXED} || '@example.com'",
    f"({MIXED} / 100)::decimal(12, 2)",
    f"date '2020-01-01' + ({MIXED} % 2000)::int",
    f"case when {MIXED} % 4 = 0 then 'Leave at the door, ref ' || md5(i::text) end",
    f"timestamp '2020-01-01' + to_seconds({MIXED} * 60)",
    f"['new', 'paid', 'shipped'][1 + ({MIXED} % 3)::int]",
)


class Shape:
    def __init__(self, rows, columns):
        self.rows, self.names = rows, ["id", *(f"c{n}" for n in range(len(columns)))]
        named = ", ".join(f"{sql} as {name}" for name, sql in zip(self.names, ["i", *columns], strict=True))
        self.sql = f"select {named} from range({rows}) t(i)"
        self.types = {name: kind for name, kind, *_ in duckdb.sql(f"describe {self.sql}").fetchall()}

    @classmethod
    def mixed(cls, rows, width=8):
        return cls(rows, [KINDS[n % len(KINDS)].replace("{}", str(n * rows)) for n in range(width - 1)])

    @classmethod
    def long_text(cls, rows):
        """About 30 KB a value."""
        return cls(rows, ["array_to_string([hash(i * 2000 + n) for n in range(1250)], ' and ')"])

    def last(self, rows):
        part = copy(self)
        part.rows, part.sql = min(rows, self.rows), f"{self.sql} where i >= {self.rows - rows}"
        return part

    def digest(self, source):
        """The SQL for it."""
        values = ", ".join(f"{name}::{kind}" for name, kind in self.types.items())
        return f"select concat_ws('/', count(*), sum(hash({values}))) from {source}"

    def check(self, found):
        expected = _answer(self.digest(f"({self.sql})"))
        assert found == expected, f"The source has {expected}, but the copy has {found}"

    def check_file(self, path):
        reader = f"read_csv('{path}', all_varchar = true)" if path.suffix == ".csv" else f"'{path}'"
        self.check(duckdb.sql(self.digest(reader)).fetchall()[0][0])

    def check_rows(self, rows):
        assert rows == duckdb.sql(self.sql).fetchall(), "The rows are not the source's"

    def check_cells(self, found):
        """Of those that are not empty."""
        expected = sum(duckdb.sql(f"select count(columns(*)) from ({self.sql})").fetchall()[0])
        assert found == expected, f"The source has {expected} values, but the copy has {found}"

    def write(self, path):
        if path.suffix != ".xlsx":
            duckdb.sql(f"copy ({self.sql}) to '{path}'")
            return
        options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
        with xlsxwriter.Workbook(path, options) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([self.names, *duckdb.sql(self.sql).fetchall()]):
                sheet.write_row(number, 0, row)

    def write_parts(self, folder, count):
        """As that many CSV files."""
        self.write(whole := folder / "whole.csv")
        header, *lines = whole.read_bytes().splitlines(keepends=True)
        whole.unlink()
        for number in range(count):
            (folder / f"part{number}.csv").write_bytes(b"".join([header, *lines[number::count]]))


@cache
def _answer(sql):
    return duckdb.sql(sql).fetchall()[0][0]
