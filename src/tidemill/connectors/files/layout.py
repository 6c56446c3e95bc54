"""Where the table is in a delimited file: its delimiter, its header and its last row."""

import codecs
import csv
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple
lazy from _csv import Reader

from tidemill.connectors.reading import dates, numbers
from tidemill.connectors.reading.cells import NULLS
from tidemill.core.errors import TidemillError
from tidemill.core.words import counted
from tidemill.spec.connections.files import FileTable

DELIMITERS = ",;\t|"
MAX_ROW = 32 << 20
SAMPLE_BYTES, SAMPLE_ROWS = 1 << 20, 100
TOTAL = re.compile(r"(grand |sub)?totals?|sum|(gesamt)?summe|gesamt|totale|totaal", re.IGNORECASE)

csv.field_size_limit(MAX_ROW)


class Row(NamedTuple):
    cells: list[str]
    # The lines that it takes up, counted from 0, without `stop`.
    first: int
    stop: int

    @property
    def filled(self) -> list[str]:
        return [text for cell in self.cells if (text := cell.strip(" \t\xa0\x1a"))]


class Layout(NamedTuple):
    delimiter: str
    quote: str | None
    # As written, one for each field of a row.
    header: list[str]
    # The bytes that hold the rows.
    start: int
    end: int
    # The lines above the header, and whether the header could as well be a row of data.
    titles: int
    unsure: bool
    # Typed by hand, with a space after each delimiter.
    spaced: bool
    # The line under the header, if it looks like units or more names.
    units: int | None


def split(lines: list[bytes], delimiter: str, quote: str | None) -> Reader:
    texts = (line.decode(errors="replace") for line in lines)
    return csv.reader(
        texts, delimiter=delimiter, quotechar=quote, quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    )


def find_layout(path: Path, table: FileTable, delimiter: str | None) -> Layout | None:
    """None if the file is empty."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(SAMPLE_BYTES)
        head += file.readline(SAMPLE_BYTES)
        file.seek(max(size - SAMPLE_BYTES // 4, 0))
        tail = file.read()
    if b"\0" in head[:1000]:
        raise TidemillError("It holds NUL bytes, so it is not delimited text. Set 'format' or 'encoding'.")
    if re.match(rb"\s*<(!doctype|html|\?xml)|%PDF", head, re.IGNORECASE):
        raise TidemillError("It is a web page or a document, not delimited text. Check 'path'.")
    lines = head.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    if len(head) < size and len(lines) == 1:
        raise TidemillError(f"Its first line is over {2 * SAMPLE_BYTES >> 20} MB long. Check 'format'.")
    quote = None if table.quote == "none" else table.quote
    skip = max((table.header or 0) - 1, 0)
    if lines and (hint := re.fullmatch(rb'"?sep=([ -~\t])"?\s*', lines[0])):
        delimiter, skip = delimiter or hint[1].decode(), max(skip, 1)

    samples = {
        mark: _rows(lines, skip, mark, quote)
        for mark in delimiter or [mark for mark in DELIMITERS if mark == "," or mark.encode() in head]
    }
    delimiter = max(samples, key=lambda mark: _score(samples[mark]))
    if not (rows := samples[delimiter]):
        return None
    top = 0 if table.header is not None else _header_row(rows)
    header, body = (rows[top].cells, rows[top + 1 :]) if table.header != 0 else ([""] * len(rows[0].cells), rows)
    if table.header is None and _is_data(header, body):
        raise TidemillError(
            f"Line {rows[top].first + 1} looks like data, not like the names of columns. Set 'header' to the line "
            "that names them, or to 0 if none does."
        )
    header = _widened(header, body)
    if table.names and len(table.names) != len(header):
        raise TidemillError(
            f"It has {counted(len(header), 'column')}, but 'names' lists {len(table.names)}. List them all."
        )
    start = len(head) - sum(map(len, lines[rows[top].first if table.header == 0 else rows[top].stop :]))
    end = size - _footer_size(tail[max(start - (size - len(tail)), 0) :], table.footer, delimiter, quote, len(header))
    starts = [cell[0] for row in rows[top:] for cell in row.cells[1:] if cell]
    spaced = len(header) > 1 and header[1].startswith(" ") and starts.count(" ") >= 0.8 * len(starts)
    unsure = not any(_kind(cell) for row in body[:5] for cell in row.cells)
    units = body[0].first + 1 if table.header is None and _has_units(header, body) else None
    return Layout(delimiter, quote, header, start, end, rows[top].first if top else 0, unsure, spaced, units)


def _rows(lines: list[bytes], skip: int, delimiter: str, quote: str | None) -> list[Row]:
    """The first rows that are not blank."""
    reader, rows, first = split(lines[skip:], delimiter, quote), [], skip
    for cells in reader:
        if (row := Row(cells, first, first := skip + reader.line_num)).filled:
            rows.append(row)
            if len(rows) == SAMPLE_ROWS:
                break
    return rows


def _score(rows: list[Row]) -> tuple[int, int]:
    """The right delimiter splits most rows alike."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    under_titles = count > 1 and all(len(row.cells) == width for row in rows[-count:])
    return (count, width) if 4 * count > len(rows) or under_titles else (0, 0)


def _kind(cell: str) -> str | None:
    text = cell.strip()
    if re.fullmatch(r"(19|20)\d\d", text):
        return "year"
    return "date" if re.fullmatch(dates.LOOKS, text) else "number" if re.fullmatch(numbers.LOOKS, text) else None


def _header_row(rows: list[Row]) -> int:
    """Passes over titles and notes, which fill few of the table's columns."""
    usual = _score(rows)[1] or 1
    width = max((len(row.filled) for row in rows if len(row.cells) == usual), default=1)

    def is_names(row: Row) -> bool:
        return len(row.filled) > max(width // 2, 1) and not any(_kind(cell) == "number" for cell in row.filled)

    top = 0
    for index, row in enumerate(islice(rows, len(rows) - 1)):
        filled, after = row.filled, rows[index + 1]
        if len(filled) >= width and len(row.cells) == usual:
            break
        lone = len(filled) == 1 and (width > 2 or bool(row.cells[0].strip()))
        labelled = filled[0].startswith("#") or filled[0].endswith(":")
        apart = after.first > row.stop and is_names(after)
        few = len(filled) <= width // 2 and len(after.filled) > len(filled) and is_names(after)
        if (lone and width > 1) or labelled or apart or few:
            top = index + 1
        elif len(filled) > max(width // 2, 2) or any(map(_kind, after.filled[2:])):
            break
    # No title after all, but a header with empty names.
    if top and len(rows[top - 1].cells) == usual and rows[top - 1].stop == rows[top].first:
        return top - _is_data(rows[top].cells, rows[top + 1 :])
    return top


def _is_data(header: list[str], body: list[Row]) -> bool:
    """Whether every column of numbers or dates has one of the same kind for its name."""
    found = False
    for index, name in enumerate(header):
        if (kinds := _kinds(index, body)) and name.strip():
            if _kind(name) not in kinds:
                return False
            found = True
    return found


def _has_units(header: list[str], body: list[Row]) -> bool:
    """Whether the first row has words, but no value, above several columns of numbers or dates."""
    if len(body) < 2 or body[0].cells == header or any(map(_kind, body[0].cells)):
        return False
    above = [cell.strip().lower() for index, cell in enumerate(body[0].cells) if _kinds(index, body[1:])]
    return len(above) > 1 and any(cell not in NULLS for cell in above)


def _kinds(index: int, rows: list[Row]) -> set[str | None]:
    """Of a column's first values. Empty unless all are numbers or dates."""
    kinds = {_kind(row.cells[index]) for row in rows[:8] if index < len(row.cells) and row.cells[index].strip()}
    return set() if None in kinds else kinds


def _widened(header: list[str], body: list[Row]) -> list[str]:
    """Some programs end every row with a delimiter but not the header, and some the other way round."""
    if len(widths := {len(row.cells) for row in body}) != 1:
        return header
    width = widths.pop()
    spare = header[width:] + [cell for row in body for cell in row.cells[len(header) :]]
    return header if "".join(spare).strip() else (header + [""] * width)[:width]


def _footer_size(tail: bytes, footer: int | None, delimiter: str, quote: str | None, width: int) -> int:
    lines = tail.splitlines(keepends=True)
    used = [index for index, line in enumerate(lines) if line.strip(b' \r\n\x1a"' + delimiter.encode())]
    if footer is not None:
        return sum(map(len, lines[used[-footer:][0] :])) if footer and used else 0
    if len(used) > 1 and width > 1:
        above, last = (Row(next(split([lines[index]], delimiter, quote)), 0, 0) for index in used[-2:])
        label = "".join(last.filled[:1])
        unlike = len(last.filled) < len(above.filled) or _kind(above.cells[0]) is not None
        is_note = len(last.filled) == 1 < len(above.filled) and used[-1] > used[-2] + 1 and not _kind(label)
        if len(last.cells) == width and ((TOTAL.fullmatch(label.rstrip(":")) and unlike) or is_note):
            raise TidemillError(
                "Its last row looks like a total or a note. Set footer: 1 to leave it out, or footer: 0 to keep it."
            )
    return 0
