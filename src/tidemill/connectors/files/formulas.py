"""Finds the formulas of a sheet that were saved without being calculated, as report writers do."""

import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any
from xml.etree import ElementTree

from openpyxl.worksheet.cell_range import CellRange


def uncalculated(archive: zipfile.ZipFile, sheet: Any) -> list[str]:
    """Their cells, in order. openpyxl cannot tell them from blanks and zeros."""
    missing, zeros, any_other = [], [], False
    for cell in _formulas(sheet):
        saved = cell.findtext("{*}v")
        if not saved and cell.get("t") not in ("str", "inlineStr"):
            missing.append(cell.get("r", ""))
        elif saved == "0" and cell.get("t") != "b":
            zeros.append(cell.get("r", ""))
        else:
            any_other = True
    # Some writers put 0 in each, and ask the spreadsheet program to do the sums.
    return missing + zeros if zeros and not any_other and _asks_for_calculation(archive) else missing


def _formulas(sheet: Any) -> Iterator[ElementTree.Element]:
    with sheet._get_source() as xml:
        # Most sheets have none, and are not worth parsing twice.
        if not any(b"f>" in chunk or chunk.endswith(b"f") for chunk in iter(partial(xml.read, 1 << 20), b"")):
            return
        xml.seek(0)
        # An array formula stands only in the first cell of its range.
        arrays: list[CellRange] = []
        for _, row in ElementTree.iterparse(xml):
            if not row.tag.endswith("}row"):
                continue
            arrays = [cells for cells in arrays if cells.max_row >= int(row.get("r", 0))]
            for cell in filter(len, row):
                if cell[0].tag.endswith("}f"):
                    arrays += [CellRange(cell[0].attrib["ref"])] if cell[0].get("t") == "array" else []
                    yield cell
                elif any(cell.get("r", "A1") in cells for cells in arrays):
                    yield cell
            row.clear()


def _asks_for_calculation(archive: zipfile.ZipFile) -> bool:
    settings = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}calcPr")
    return any(each.get("fullCalcOnLoad") in ("1", "true") for each in settings)
