"""Reads a delimited file in pieces that each hold whole rows, so that threads can take one each."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tidemill.connectors.files.layout import MAX_ROW, Layout, split
from tidemill.connectors.scratch import scratch_file
from tidemill.core.errors import TidemillError
from tidemill.core.words import counted

PIECE = 8 << 20


@dataclass(frozen=True)
class Delimited:
    path: Path
    layout: Layout
    names: list[str]

    def spans(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Also checks the quotes: Arrow would let one that is never closed swallow the rows after it."""
        with self.path.open("rb") as file:
            while True:
                size, cut = PIECE, None
                while cut is None:
                    file.seek(start)
                    data = file.read(max(min(size, end - start), 0))
                    cut = self._cut(data, start, last=len(data) < size or start + size == end)
                    if cut is None and size >= MAX_ROW:
                        raise TidemillError(
                            f"The row at line {self._line(start)} is over {MAX_ROW >> 20} MB long. "
                            "Look for a quote that is never closed."
                        )
                    size *= 2
                yield start, start + cut
                if (start := start + cut) >= end or not cut:
                    return

    def _cut(self, data: bytes, offset: int, last: bool) -> int | None:
        """Where the last whole row ends."""
        stop = len(data) if last else max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if not (quote := self.layout.quote) or quote.encode() not in data:
            return stop if stop or last else None
        if stop and _plainly_quoted(data, stop, quote.encode(), self.layout.delimiter.encode()):
            return stop
        edge = re.escape(self.layout.delimiter) + r"\r\n"
        quoted = f"{quote}(?:[^{quote}]++|{quote}{quote})*+"
        # A quote inside a value, as in 5" nail, is only a character.
        sound = re.compile(
            f"(?:[^{quote}]++|(?<=[^{edge}]){quote}|{quoted}{quote}(?= *(?:[{edge}]|$)))*+".encode()
        ).match
        while (reached := _end(sound(data, 0, stop))) < stop:
            if last or _end(re.compile(quoted.encode()).match(data, reached, stop)) < stop:
                raise TidemillError(
                    f"Line {self._line(offset + reached)} has a quote that is not closed at the end of its field. "
                    'Write a quote inside quotes twice (""), or set quote: none if the file does not quote.'
                )
            stop = max(data.rfind(b"\n", 0, reached), data.rfind(b"\r", 0, reached)) + 1
        return stop if stop or last else None

    def read(self, start: int, end: int) -> pa.Table:
        return self.parse(self.content(start, end), start)

    def content(self, start: int, end: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(end - start)

    @property
    def form(self) -> object:
        """Rows of files that agree in this can be parsed together."""
        return self.names, self.layout.header, self.layout.delimiter, self.layout.quote

    def parse(self, data: bytes, start: int) -> pa.Table:
        layout = self.layout
        blank = f' \t\xa0"\x1a{layout.delimiter}'
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data or b"\n"),
                arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 16, column_names=self.names),
                arrow_csv.ParseOptions(
                    delimiter=layout.delimiter,
                    quote_char=layout.quote or False,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(self.names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=not data.isascii(),
                ),
            )
        except pa.ArrowInvalid:
            raise self._fault(data, start, blank) from None
        if b"=" in data and b'="' in data:  # ="01220" is how exports keep Excel from dropping the zero
            bare = [pc.replace_substring_regex(column, '^="([0-9]+)"$', r"\1") for column in table.columns]
            table = pa.table(bare, names=self.names)
        return self._only_data(table)

    def _only_data(self, table: pa.Table) -> pa.Table:
        """Without empty rows, and without the header again where files were joined."""
        blank = pa.scalar(True)
        for column in table.columns:
            if not pc.any(blank := pc.and_(blank, pc.utf8_is_space(column).fill_null(True))).as_py():
                break
        else:
            table = table.filter(pc.invert(blank))
        header = self.layout.header
        if len(header) > 1 and pc.any(pc.equal(table[1], header[1])).as_py():
            same = (
                pc.equal(pc.utf8_ltrim(column.fill_null(""), "\ufeff"), name)
                for column, name in zip(table.columns, header, strict=True)
            )
            table = table.filter(pc.invert(reduce(pc.and_, same)))
        return table

    def _fault(self, data: bytes, offset: int, blank: str) -> TidemillError:
        """Arrow's own message has no line, and quotes values that may be personal."""
        try:
            data.decode()
        except UnicodeDecodeError as error:
            line = self._line(offset + error.start)
            return TidemillError(f"Line {line} is not UTF-8 text. Set 'encoding', or save the file as UTF-8.")
        lines, first = data.splitlines(keepends=True), 0
        for cells in (reader := split(lines, self.layout.delimiter, self.layout.quote)):
            if len(cells) != len(self.names) and "".join(cells).strip(blank):
                fix = (
                    f"Put quotes around a value that holds {self.layout.delimiter!r}, or set 'delimiter' or 'header'."
                    if len(cells) > len(self.names)
                    else "Complete the row or, if the table has ended, set 'footer' to the number of lines after it."
                )
                line = self._line(offset + sum(map(len, lines[:first])))
                fields = counted(len(cells), "field")
                return TidemillError(f"Line {line} has {fields}, but the header has {len(self.names)}. {fix}")
            first = reader.line_num
        return TidemillError("It cannot be read as delimited text. Check 'delimiter' and 'quote'.")

    def _line(self, offset: int) -> int:
        line, previous = 1, b""
        with self.path.open("rb") as file:
            for block in iter(partial(file.read, PIECE), b""):
                block = block[: max(offset - file.tell() + len(block), 0)]
                line += block.count(b"\n") + block.count(b"\r") - (previous + block).count(b"\r\n")
                previous = block[-1:]
                if file.tell() >= offset:
                    break
        return line


def _plainly_quoted(data: bytes, stop: int, quote: bytes, delimiter: bytes) -> bool:
    """Whether each quote opens or closes a field. This is far quicker than the pattern."""
    octets = pa.Array.from_buffers(pa.uint8(), stop, [None, pa.py_buffer(data)])
    quotes = pc.equal(octets, pa.scalar(quote[0], pa.uint8()))
    before = b"\n" * data.startswith(quote) + _as_bytes(octets[:-1].filter(quotes[1:]))
    after = _as_bytes(octets[1:].filter(quotes[:-1]))
    # They open and close in turn. One that is written twice closes and opens again.
    return len(before) % 2 == 0 and not (before[::2] + after[1::2]).translate(None, delimiter + quote + b"\r\n")


def _as_bytes(octets: pa.Array) -> bytes:
    return bytes(octets.buffers()[1][octets.offset : octets.offset + len(octets)]) if len(octets) else b""


def _end(match: re.Match[bytes] | None) -> int:
    return match.end() if match else 0


def without_spaces(path: Path, layout: Layout, scratch: Path) -> Path:
    """Arrow sees no quote in `a, "b, c"`. Files like that are typed by hand, and so are small."""
    copy = scratch_file(scratch)
    with path.open(encoding="utf-8-sig", newline="") as text, copy.open("w", encoding="utf-8", newline="") as written:
        rows = csv.reader(text, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
        try:
            csv.writer(written, delimiter=layout.delimiter).writerows(rows)
        except (csv.Error, UnicodeError) as error:
            raise TidemillError(f"Line {rows.line_num} cannot be read ({error}). Check its quotes.") from None
    return copy
