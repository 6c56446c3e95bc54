"""Writes a report as XLSX: a sheet for each query, with typed cells.

A value that a cell of its type cannot hold exactly is written as text, so it is never rounded.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import xlsxwriter

from tidemill.core.errors import TidemillError
from tidemill.steps.deliver.formats import Warn
from tidemill.steps.deliver.sections import Section, is_number
from tidemill.warehouse.arrow import rows, values
from tidemill.warehouse.json import as_text

MAX_ROWS, MAX_COLUMNS, MAX_TEXT, MAX_NAME = 1_048_575, 16_384, 32_767, 31
# A spreadsheet keeps 15 digits, and counts days wrongly before this one.
DIGITS, FIRST_DAY = 15, date(1900, 3, 1)
# It shows a later time as midnight of the next day.
LAST_MOMENT = time(23, 59, 59, 500_000)
LARGEST: int = 10**DIGITS
Write = Callable[[int, int, Any], object]


def write_workbook(sections: Iterable[Section], path: Path, title: str, warn: Warn) -> None:
    options = {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True, "remove_timezone": True}
    book = xlsxwriter.Workbook(path, options)
    book.set_properties({"title": title})
    for section in sections:
        _Sheet(book, section).fill(warn)
    book.close()


class _Sheet:
    def __init__(self, book: Any, section: Section) -> None:
        self._book, self._section = book, section
        self._sheet = book.add_worksheet(_sheet_name(section.name, {name.lower() for name in book.sheetnames}))
        self._as_text: Counter[int] = Counter()

    def fill(self, warn: Warn) -> None:
        section, sheet, names = self._section, self._sheet, self._section.schema.names
        if len(names) > MAX_COLUMNS:
            raise TidemillError(
                f"{section.name} has more columns than a sheet holds ({MAX_COLUMNS:,}). Use format: csv."
            )
        for column, field in enumerate(section.schema):
            align = "right" if is_number(field.type) else "left"
            self._text(0, column, field.name, self._book.add_format({"bold": True, "bottom": 1, "align": align}))
        writers, row = [self._writer(kind) for kind in section.schema.types], 0
        for batch in section:
            if section.rows > MAX_ROWS:
                raise TidemillError(f"{section.name} has more rows than a sheet holds ({MAX_ROWS:,}). Use format: csv.")
            for cells in rows(batch):
                row += 1
                for column, value in enumerate(cells):
                    if value is not None:
                        writers[column](row, column, value)
        sheet.freeze_panes(1, 0)
        for column, first in enumerate(section.first_rows.columns):
            sheet.set_column(column, column, _width(names[column], first))
        for column, count in self._as_text.items():
            warn(f"{count:,} values of {names[column]} are text in the workbook, since a cell would change them.")

    def _writer(self, kind: pa.DataType) -> Write:
        types, sheet = pa.types, self._sheet
        if types.is_boolean(kind):
            return lambda row, column, value: sheet.write_boolean(row, column, value)
        if types.is_floating(kind):
            return self._typed(sheet.write_number, None, math.isfinite)
        if is_number(kind):
            places = min(kind.scale, DIGITS) if types.is_decimal(kind) else 0
            # No separators in whole numbers: many are ids or years.
            return self._typed(sheet.write_number, "#,##0." + "0" * places if places else "0", _fits_digits)
        if types.is_date(kind) or types.is_timestamp(kind):
            pattern = "yyyy-mm-dd" if types.is_date(kind) else "yyyy-mm-dd hh:mm:ss"
            return self._typed(sheet.write_datetime, pattern, _fits_calendar)
        if types.is_time(kind):
            return self._typed(sheet.write_datetime, "hh:mm:ss", _fits_calendar)
        return lambda row, column, value: self._text(row, column, as_text(value) or "")

    def _typed(self, write: Callable[..., object], pattern: str | None, fits: Callable[[Any], bool]) -> Write:
        style = pattern and self._book.add_format({"num_format": pattern})

        def cell(row: int, column: int, value: Any) -> None:
            if fits(value):
                write(row, column, value, style)
            else:
                self._as_text[column] += 1
                self._text(row, column, as_text(value) or "")

        return cell

    def _text(self, row: int, column: int, text: str, style: Any = None) -> None:
        # Never `write`, which takes "=..." for a formula.
        if self._sheet.write_string(row, column, text, style):
            name = self._section.schema.names[column]
            raise TidemillError(
                f"Row {row:,} of {name} is longer than a cell holds ({MAX_TEXT:,}). Cut it, or use format: csv."
            )


def _fits_digits(number: int | Decimal) -> bool:
    if isinstance(number, int):
        return abs(number) < LARGEST
    return abs(number) < LARGEST and Decimal(f"{float(number):.{DIGITS}g}") == number


def _fits_calendar(value: date | time | str) -> bool:
    if isinstance(value, datetime):
        return _fits_calendar(value.date()) and _fits_calendar(value.time())
    if isinstance(value, time):
        return value < LAST_MOMENT
    return not isinstance(value, str) and value >= FIRST_DAY


def _width(name: str, first: pa.ChunkedArray) -> float:
    if pa.types.is_timestamp(first.type):
        return max(len(name), 19) + 2
    texts = [f"{value:,f}" if isinstance(value, Decimal) else as_text(value) or "" for value in values(first)]
    # Characters beyond Latin, Greek and Cyrillic are mostly twice as wide.
    return min(max(len(text[:60]) + sum(c > "\u2e7f" for c in text[:60]) for text in (name, *texts)) + 2, 60)


def _sheet_name(wanted: str, taken: set[str]) -> str:
    base = re.sub(r"[\[\]:*?/\\\x00-\x1f]", " ", wanted)[:MAX_NAME].strip(" '") or "Report"
    name, number = base, 1
    while name.lower() in taken | {"history"}:  # Excel keeps that name for itself
        name = f"{base[: MAX_NAME - 4]} {(number := number + 1)}"
    return name
