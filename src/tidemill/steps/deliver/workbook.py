"""Writes a report as XLSX: a sheet for each query, with typed cells.

XlsxWriter makes the workbook with its headers and styles, and the rows are then put into its sheets.
"""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

from tidemill.connectors.arrow import is_number
from tidemill.core.errors import TidemillError
from tidemill.core.words import counted
from tidemill.steps.deliver import cells
from tidemill.steps.deliver.formats import Warn
from tidemill.steps.deliver.sections import Section
from tidemill.warehouse.arrow import PIECE_BYTES, in_pieces, values
from tidemill.warehouse.json import as_text
from tidemill.warehouse.spelling import text_array

MAX_ROWS, MAX_COLUMNS, MAX_TEXT, MAX_NAME = 1_048_575, 16_384, 32_767, 31


def write_workbook(sections: Iterable[Section], path: Path, title: str, warn: Warn) -> None:
    book = xlsxwriter.Workbook(frame := io.BytesIO(), {"in_memory": True})
    book.set_properties({"title": title})
    with TemporaryFile(dir=path.parent) as spool:
        sheets = {}
        for number, section in enumerate(sections, 1):
            sheet = sheets[f"xl/worksheets/sheet{number}.xml"] = _Sheet(book, section, spool)
            sheet.fill(warn)
        book.close()
        with (
            zipfile.ZipFile(frame) as parts,
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as whole,
        ):
            for name in parts.namelist():
                if name in sheets:
                    # Some spreadsheets refuse ZIP64 where it is not needed.
                    with whole.open(name, "w", force_zip64=sheets[name].size > zipfile.ZIP64_LIMIT * 0.9) as part:
                        sheets[name].write(parts.read(name), part)
                else:
                    whole.writestr(name, parts.read(name))


class _Sheet:
    def __init__(self, book: Any, section: Section, spool: IO[bytes]) -> None:
        self._book, self._section, self._spool = book, section, spool
        self._sheet = book.add_worksheet(_sheet_name(section.name, {name.lower() for name in book.sheetnames}))
        self._as_text: Counter[int] = Counter()
        # Of its rows in the spool.
        self._start, self.size = spool.tell(), 0

    def fill(self, warn: Warn) -> None:
        section, sheet, names = self._section, self._sheet, self._section.schema.names
        if len(names) > MAX_COLUMNS:
            raise TidemillError(
                f"{section.name} has more columns than a sheet holds ({MAX_COLUMNS:,}). Use format: csv."
            )
        for column, field in enumerate(section.schema):
            style = {"bold": True, "bottom": 1, "align": "right" if is_number(field.type) else "left"}
            # Never `write`, which takes "=..." for a formula.
            if sheet.write_string(0, column, field.name, self._book.add_format(style)):
                raise self._too_long(0, column)
        attributes, done = list(map(self._attributes, section.schema.types)), 0
        for batch in section:
            if section.rows > MAX_ROWS:
                raise TidemillError(f"{section.name} has more rows than a sheet holds ({MAX_ROWS:,}). Use format: csv.")
            for piece in in_pieces(batch):
                rows = pa.arange(done + 2, (done := done + piece.num_rows) + 2).cast(pa.string())
                found = [self._cells(n, column, rows, attributes[n]) for n, column in enumerate(piece.columns)]
                self.size += self._spool.write(cells.rows_xml(rows, found))
        sheet.freeze_panes(1, 0)
        for column, first in enumerate(section.first_rows.columns):
            sheet.set_column(column, column, _width(names[column], first))
        for column, count in self._as_text.items():
            warn(f"The workbook has {counted(count, 'value')} of {names[column]} as text, which a cell would change.")

    def write(self, frame: bytes, file: IO[bytes]) -> None:
        head, end, tail = frame.partition(b"</sheetData>")
        last = f"{xl_col_to_name(max(len(self._section.schema) - 1, 0))}{self._section.rows + 1}"
        file.write(re.sub(rb'<dimension ref="[^"]*"', f'<dimension ref="A1:{last}"'.encode(), head))
        self._spool.seek(self._start)
        for left in range(self.size, 0, -PIECE_BYTES):
            file.write(self._spool.read(min(left, PIECE_BYTES)))
        file.write(end + tail)

    def _attributes(self, kind: pa.DataType) -> str:
        if pattern := cells.number_format(kind):
            return f' s="{self._book.add_format({"num_format": pattern})._get_xf_index()}"'
        return ' t="b"' if pa.types.is_boolean(kind) else ""

    def _cells(self, number: int, column: pa.Array, rows: pa.Array, attributes: str) -> pa.Array:
        letters = xl_col_to_name(number)
        if (found := cells.cell_values(column)) is None:
            texts = text_array(column)
            if (at := pc.index(pc.greater(pc.utf8_length(texts), MAX_TEXT), True).as_py()) >= 0:
                raise self._too_long(int(rows[at].as_py()) - 1, number)
            return cells.text_cells(letters, rows, texts)
        typed = cells.typed_cells(letters, rows, attributes, found)
        if misfits := found.null_count - column.null_count:
            self._as_text[number] += misfits
            texts = text_array(pc.if_else(found.is_null(), column, None))
            return pc.coalesce(typed, cells.text_cells(letters, rows, texts))
        return typed

    def _too_long(self, row: int, column: int) -> TidemillError:
        name = self._section.schema.names[column]
        return TidemillError(
            f"Row {row:,} of {name} is longer than a cell holds ({MAX_TEXT:,}). Cut it, or use format: csv."
        )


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
