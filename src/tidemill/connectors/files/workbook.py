"""Writes a sheet out as CSV, so that titles, totals and numbers typed as text are all read by one set of rules."""

import csv
import re
import warnings
import zipfile
from collections.abc import Callable, Container, Iterator
from datetime import datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from tidemill.connectors.files.formulas import uncalculated
from tidemill.connectors.scratch import scratch_file
from tidemill.core.errors import TidemillError, suggest
from tidemill.core.words import counted

MAX_CELLS = 200_000_000


def sheet_as_csv(path: Path, wanted: str | None, table: str, scratch: Path, warn: Callable[[str], None]) -> Path:
    ragged, padded = scratch_file(scratch), scratch_file(scratch)
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet = _choose(book.worksheets, wanted, table)
            sheet.reset_dimensions()  # some programs write wrong ones
            unknown = uncalculated(zipfile.ZipFile(file), sheet)
            width = height = 0
            with ragged.open("w", encoding="utf-8", newline="") as written:
                writer = csv.writer(written)
                for cells in _rows(sheet, set(unknown)):
                    writer.writerow(cells)
                    width, height = max(width, len(cells)), height + 1
                    if max(width, 100) * height > MAX_CELLS:
                        raise TidemillError(f"The sheet spans over {MAX_CELLS:,} cells. Delete the stray ones.")
        except (zipfile.BadZipFile, OSError, KeyError, ValueError, TypeError, IndexError, SyntaxError) as error:
            raise TidemillError(f"It is not a sound XLSX workbook ({error}). Save it again as .xlsx.") from None
    if unknown:
        warn(
            f"{counted(len(unknown), 'formula')}, from cell {unknown[0]}, had no calculated value and became NULL. "
            "Open the file in a spreadsheet program and save it again."
        )
    with ragged.open(encoding="utf-8", newline="") as text, padded.open("w", encoding="utf-8", newline="") as written:
        csv.writer(written).writerows(cells + [""] * (width - len(cells)) for cells in csv.reader(text))
    return padded


def _choose(sheets: list[Any], wanted: str | None, table: str) -> Any:
    for sheet in sheets:
        if sheet.title.strip().lower() == (wanted or table).strip().lower():
            return sheet
    if wanted:
        raise TidemillError(f"It has no sheet named '{wanted}'. {suggest(wanted, [sheet.title for sheet in sheets])}")
    shown = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    used = [sheet for sheet in shown if len(shown) == 1 or any(_rows(sheet))]
    # A cover sheet or a page of notes is no rival to a table.
    used = [sheet for sheet in used if len(used) == 1 or not _is_notes(sheet)] or used
    if len(used) > 1:
        raise TidemillError(f"It has several sheets. Set 'sheet' to one of: {', '.join(s.title for s in used)}.")
    return (used or sheets)[0]


def _is_notes(sheet: Any) -> bool:
    rows = list(islice(filter(None, _rows(sheet)), 21))
    return len(rows) <= 20 and all(sum(map(bool, cells)) == 1 for cells in rows)


def _rows(sheet: Any, unknown: Container[str] = ()) -> Iterator[list[str]]:
    for row in sheet.iter_rows():
        cells = ["" if cell.value == 0 and cell.coordinate in unknown else _text(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield cells


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        # A postcode stored as 1220 and shown as 01220.
        case int() if re.fullmatch("00+", cell.number_format or ""):
            return str(value).zfill(len(cell.number_format))
        case float():
            return format(Decimal(repr(value)), "f").removesuffix(".0")
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case timedelta():
            minutes, seconds = divmod(abs(value.total_seconds()), 60)
            return f"{'-' * (value < timedelta())}{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:02g}"
    return str(value)
