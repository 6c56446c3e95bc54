"""Writes an extract."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import date
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tidemill.core.errors import TidemillError
from tidemill.home import flush
from tidemill.steps.sync.extracts import read_extracts
from tidemill.steps.sync.parquet import GROUP_ROWS, parquet_writer
from tidemill.steps.sync.types import TEXT, catch_all, convert, plain, widen

GROUP_BYTES = 24 << 20


class ExtractWriter:
    """Takes batches whose columns and types may differ, and leaves files that all have one schema.

    Another thread encodes while the source is read. If the block fails, nothing is left.
    """

    def __init__(self, folder: Path, name: str, warn: Callable[[str], None]) -> None:
        self._folder, self._name, self._warn = folder, name, warn
        self._scratch = folder / f".{name}"
        self._threads = ThreadPoolExecutor(2)
        self._syncing: Future[None] | None = None
        self._writing: Future[None] | None = None
        self._open: pq.ParquetWriter | None = None
        self.restart()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._threads.shutdown()
        self._close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def restart(self) -> None:
        self._wait()
        self._await_sync()
        self._close()
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._scratch.mkdir(parents=True)
        self.rows = 0
        self.types: dict[str, pa.DataType] = {}
        self._parts: dict[date | None, list[Path]] = defaultdict(list)
        self._waiting: list[tuple[pa.RecordBatch, pa.Array | None]] = []
        self._waiting_rows = self._waiting_bytes = 0

    def add(self, batch: pa.RecordBatch, days: pa.Array | None = None) -> None:
        """`days` has the day of each row, if each day is to be a file."""
        columns = {name: self._plain(name, batch[name]) for name in _unique_names(batch.schema.names)}
        batch = pa.record_batch(columns)
        for name, values in columns.items():
            known = self.types.get(name, pa.null())
            wide = widen(known, values.type)
            self.types[name] = self._give_up(name, known, values.type) if wide is None else wide
        if not batch.num_rows:
            return
        if self._waiting and self._waiting[0][0].schema != batch.schema:
            self._flush()
        self.rows += batch.num_rows
        while days is None and batch.num_rows >= (room := GROUP_ROWS - self._waiting_rows):
            self._waiting.append((batch.slice(0, room), None))
            self._flush()
            batch = batch.slice(room)
        if batch.num_rows:
            self._waiting.append((batch, days))
            self._waiting_rows += batch.num_rows
            self._waiting_bytes += batch.nbytes
        if self._waiting_bytes >= (GROUP_BYTES if days is None else 3 * GROUP_BYTES):
            self._flush()

    def finish(self) -> dict[date | None, Path]:
        """The files by day. Without rows there is one empty file, or none if no columns are known."""
        self._flush()
        self._wait()
        self._await_sync()
        self._close()
        groups = dict(sorted(self._parts.items())) or ({None: []} if self.types else {})
        joined: dict[date | None, Path] = {}
        while len(joined) < len(groups):
            try:
                joined = {day: self._join(day, parts) for day, parts in groups.items()}
            except _Misfit as misfit:
                self.types[misfit.column] = self._give_up(misfit.column, self.types[misfit.column])
        files = {}
        for day, path in joined.items():
            flush(path)
            files[day] = path.replace(self._folder / f"{self._name}{f'.{day}' if day else ''}.parquet")
        return files

    def _plain(self, name: str, values: pa.Array) -> pa.Array:
        if pa.types.is_decimal(values.type) and plain(values.type) == TEXT and name not in self.types:
            self._warn(f"The column '{name}' may need more than 38 digits, so it is loaded as text.")
        try:
            return convert(values, plain(values.type))
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            if values.type == pa.timestamp("ns"):
                return values
            return convert(values, self._give_up(name, values.type))

    def _give_up(self, name: str, *types: pa.DataType) -> pa.DataType:
        kind = catch_all(*types)
        if self.types.get(name) != kind:
            self._warn(f"No one type holds every value of '{name}' exactly, so it is loaded as text.")
        return kind

    def _flush(self) -> None:
        if self._waiting:
            self._wait()
            self._writing = self._threads.submit(self._write, self._waiting)
            self._waiting, self._waiting_rows, self._waiting_bytes = [], 0, 0

    def _write(self, waiting: list[tuple[pa.RecordBatch, pa.Array | None]]) -> None:
        rows = pa.Table.from_batches([batch for batch, _ in waiting])
        if waiting[0][1] is None:
            if not self._open or self._open.schema != rows.schema:
                self._close()
                self._open = parquet_writer(self._new_part(None), rows.schema, like=rows)
            self._open.write_table(rows)
            if self._syncing is None or self._syncing.done():  # so that little is left to wait for at the end
                self._await_sync()
                self._syncing = self._threads.submit(flush, self._parts[None][-1])
            return
        days = pa.concat_arrays([days for _, days in waiting])
        order = pc.sort_indices(days)
        rows, start = rows.take(order), 0
        for group in pc.value_counts(days.take(order)).to_pylist():
            with parquet_writer(self._new_part(group["values"]), rows.schema) as writer:
                writer.write_table(rows.slice(start, group["counts"]))
            start += group["counts"]

    def _new_part(self, day: date | None) -> Path:
        self._parts[day].append(self._scratch / f"{day}.{len(self._parts[day])}")
        return self._parts[day][-1]

    def _join(self, day: date | None, parts: list[Path]) -> Path:
        schema = pa.schema(self.types)
        if len(parts) == 1 and pq.read_schema(parts[0]) == schema:
            return parts[0]
        path = self._scratch / f"{day}.all"
        with parquet_writer(path, schema) as writer:
            for batch in read_extracts(parts):
                writer.write_batch(pa.record_batch([_conform(batch, field) for field in schema], schema))
        return path

    def _await_sync(self) -> None:
        """The system reports a failed write only once, so none may go unseen."""
        if syncing := self._syncing:
            self._syncing = None
            syncing.result()

    def _wait(self) -> None:
        if writing := self._writing:
            self._writing = None
            writing.result()

    def _close(self) -> None:
        if self._open:
            self._open.close()
            self._open = None


class _Misfit(Exception):
    def __init__(self, column: str) -> None:
        self.column = column


def _conform(batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
    values = batch[field.name] if field.name in batch.schema.names else pa.nulls(batch.num_rows)
    try:
        return convert(values, field.type)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        if field.type == catch_all(field.type):
            raise TidemillError(f"The column '{field.name}' mixes bytes with other values. Exclude it.") from None
        raise _Misfit(field.name) from None


def _unique_names(names: list[str]) -> list[str]:
    seen: dict[str, int] = {}
    for index, name in enumerate(names):
        if (first := seen.setdefault(name.casefold(), index)) != index:
            raise TidemillError(f"The columns '{names[first]}' and '{name}' would be one. Rename or exclude one.")
    return names
