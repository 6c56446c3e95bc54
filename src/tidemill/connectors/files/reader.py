"""Reads plain files of one format into one table."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from tidemill.connectors.files import delimited, jsonfile
from tidemill.connectors.files.encoding import guess_encoding, in_utf8
from tidemill.connectors.files.layout import find_layout
from tidemill.connectors.files.unpack import Plain
from tidemill.connectors.reading.records import as_object
from tidemill.connectors.reading.session import Session
from tidemill.connectors.reading.table import Raw
from tidemill.connectors.source import Batches
from tidemill.core.errors import TidemillError
from tidemill.spec.connections.files import FileTable
from tidemill.warehouse.arrow import parquet_batches
lazy from tidemill.connectors.files.workbook import sheet_as_csv


class Piece(NamedTuple):
    file: Plain
    source: delimited.Delimited
    start: int
    end: int


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Says which file, or which connection, an error is about."""
    try:
        yield
    except TidemillError as error:
        if str(error).startswith(subject):
            raise
        raise type(error)(f"{subject}: {error}") from None
    except OSError as error:
        raise TidemillError(f"{subject}: {error.strerror or error}. Check that it can be read.") from None


class Reader:
    def __init__(self, session: Session, scratch: Path) -> None:
        self._session = session
        self._scratch = scratch
        self._fetch = session.fetch
        self._table: FileTable = session.table
        self._first: tuple[str, set[str]] | None = None
        self._unnamed: set[str] = set()

    def batches(self, files: Iterator[Plain]) -> Batches:
        if (first := next(files, None)) is None:
            return
        alike = (_like(first, file) for file in chain([first], files))
        if first.format == "parquet":
            yield from chain.from_iterable(map(self._parquet, alike))
        elif first.format == "json":
            yield from self._session.record_batches(chain.from_iterable(map(self._json, alike)))
        else:
            groups = _gathered(chain.from_iterable(map(self._pieces, alike)))
            chunks = (partial(self._columns, group) for group in groups)
            for batch in self._session.batches(chunks, steady=True):
                # What a delimiter at the end of each line, or a blank column in a sheet, leaves behind.
                blank = [f.name for f in batch.schema if f.name in self._unnamed and pa.types.is_null(f.type)]
                yield batch.drop_columns(blank)

    def _parquet(self, file: Plain) -> Batches:
        with about(file.name):
            try:
                with pq.ParquetFile(
                    file.path, arrow_extensions_enabled=True, pre_buffer=False, buffer_size=1 << 20
                ) as parquet:
                    empty = [] if parquet.metadata.num_rows else [parquet.schema_arrow.empty_table()]
                    for batch in chain(parquet_batches(parquet), empty):
                        yield self._labelled(pa.table(batch), file)
            except pa.ArrowException as error:
                raise TidemillError(f"It is not a sound Parquet file ({error}). Check that it is complete.") from None

    def _json(self, file: Plain) -> Iterator[list[Any]]:
        table = self._table
        with about(file.name):
            path, start, end = self._text(file)
            if not end:
                self._fetch.report.warn(f"{file.name} is empty.")
            for page in jsonfile.pages(path, file.name, table.records, self._fetch.name, start, end):
                yield [as_object(r) | {table.file_column: file.name} for r in page] if table.file_column else page

    def _pieces(self, file: Plain) -> Iterator[Piece]:
        table = self._table
        with about(file.name):
            if file.format == "xlsx":
                self._session.chooser.workbook = True
                warn = self._fetch.report.warn
                path = sheet_as_csv(
                    file.path, table.sheet, self._fetch.name, self._scratch, lambda text: warn(f"{file.name}: {text}")
                )
                start, end, delimiter = 0, path.stat().st_size, ","
            else:
                path, start, end = self._text(file)
                delimiter = table.delimiter or ""
            layout = find_layout(path, table, delimiter)
            if layout and layout.spaced and file.format == "csv":
                spaced, path = path, delimited.without_spaces(path, layout, self._scratch)
                layout = find_layout(path, table, layout.delimiter)
                start, end = (_same_line(spaced, path, offset) for offset in (start, end))
            if layout is None:
                self._fetch.report.warn(f"{file.name} is empty.")
                return
            if file.format == "csv":
                self._fetch.choices["delimiter"] = layout.delimiter
            if layout.titles and self._chose("header", layout.titles + 1):
                say = self._fetch.report.warn if layout.unsure else self._fetch.report.log
                say(f"{file.name}: line {layout.titles + 1} is taken for the header. Set 'header' if it is not.")
            if layout.units:
                self._fetch.report.warn(
                    f"{file.name}: line {layout.units} looks like units or a second header, and is loaded as a row. "
                    f"To leave it out, set header: {layout.units} and list the columns under 'names'."
                )
            names = self._session.header(table.names or layout.header)
            if table.header != 0 and not table.names:
                self._unnamed |= {name for name, cell in zip(names, layout.header, strict=True) if not cell.strip()}
            self._compare(file.name, set(names) - self._unnamed)
            source = delimited.Delimited(path, layout, names)
            for first, last in source.spans(max(start, layout.start), min(end, layout.end)):
                yield Piece(file, source, first, last)

    def _columns(self, pieces: list[Piece]) -> dict[str, Raw]:
        tables = [table for _, alike in groupby(pieces, lambda p: p.source.form) for table in self._tables(list(alike))]
        table = pa.concat_tables(tables, promote_options="default").combine_chunks()
        return {name: table[name].chunk(0) if len(table) else pa.array([], pa.string()) for name in table.column_names}

    def _tables(self, alike: list[Piece]) -> list[pa.Table]:
        if len(alike) > 1 and not self._table.file_column:
            with suppress(TidemillError):  # read one by one, they say where the fault is
                return [alike[0].source.parse(b"\n".join(p.source.content(p.start, p.end) for p in alike), 0)]
        return list(map(self._piece, alike))

    def _piece(self, piece: Piece) -> pa.Table:
        with about(piece.file.name):
            return self._labelled(piece.source.read(piece.start, piece.end), piece.file)

    def _labelled(self, rows: pa.Table, file: Plain) -> pa.Table:
        if not (column := self._table.file_column):
            return rows
        if column.lower() in map(str.lower, rows.column_names):
            raise TidemillError(f"It already has a column '{column}'. Give 'file_column' another name.")
        return rows.append_column(column, pa.repeat(file.name, len(rows)))

    def _text(self, file: Plain) -> tuple[Path, int, int]:
        """The file in UTF-8, and the wanted bytes of that."""
        encoding, word = (self._table.encoding, "") if self._table.encoding else guess_encoding(file.path)
        if self._chose("encoding", encoding) and word and not encoding.startswith("utf"):
            self._fetch.report.warn(
                f"{file.name} is not UTF-8, and is read as {encoding}. If '{word}' looks wrong, set 'encoding'."
            )
        path = in_utf8(file.path, encoding, self._scratch)
        start, end = file.start, file.path.stat().st_size if file.end is None else file.end
        if path != file.path:
            start, end = (_same_line(file.path, path, offset) for offset in (start, end))
        return path, start, end

    def _chose(self, option: str, value: object) -> bool:
        """Records a choice, and says whether it is a new one."""
        before, self._fetch.choices[option] = self._fetch.choices.get(option), value
        return before != value

    def _compare(self, name: str, columns: set[str]) -> None:
        first, expected = self._first = self._first or (name, columns)
        if differing := sorted(columns ^ expected):
            self._first = name, columns
            self._fetch.report.warn(
                f"{first} and {name} do not have the same columns: {', '.join(differing[:10])}. "
                "A column is empty in the rows of a file that lacks it."
            )


def _like(first: Plain, file: Plain) -> Plain:
    if first.format != file.format and {first.format, file.format} != {"csv", "xlsx"}:
        raise TidemillError(f"{first.name} and {file.name} are of different formats. Narrow 'path' to one.")
    return file


def _same_line(original: Path, copy: Path, offset: int) -> int:
    """The place in a rewritten file that matches a line's end in the original."""
    if offset in (0, original.stat().st_size):
        return offset and copy.stat().st_size
    with original.open("rb") as before, copy.open("rb") as after:
        while before.tell() < offset and before.readline():
            after.readline()
        return after.tell()


def _gathered(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Small files are parsed and surveyed together: the cost is mostly by the call, not by the row."""
    group: list[Piece] = []
    total = 0
    for piece in pieces:
        group.append(piece)
        if (total := total + piece.end - piece.start) >= delimited.PIECE // 2 or len(group) >= 500:
            yield group
            group, total = [], 0
    if group:
        yield group
