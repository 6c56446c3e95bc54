"""Finds the formulas of a sheet that were saved without being calculated, as report writers do."""

import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any
from xml.etree import ElementTree


def uncalculated(archive: zipfile.ZipFile, sheet: Any) -> list[str]:
    """Their cells, in order. openpyxl cannot tell them from blanks and zeros."""
    missing, zeros, any_other = [], [], False
    for cell in _formulas(sheet):
        saved = cell.findtext("{*}v")
        if not saved and cell.get("t") not in ("str", "inlineStr"):
            missing.append(cell.get("r", ""))
        elif saved == "0":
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
        for _, element in ElementTree.iterparse(xml):
            if element.tag.endswith("}row"):
                yield from (cell for cell in element if len(cell) and cell[0].tag.endswith("}f"))
                element.clear()


def _asks_for_calculation(archive: zipfile.ZipFile) -> bool:
    settings = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}calcPr")
    return any(each.get("fullCalcOnLoad") in ("1", "true") for each in settings)
