"""One query of a report, as it streams past: it is counted, and its first rows are kept for the message."""

import re
from collections.abc import Callable, Iterator

import pyarrow as pa

KEPT_ROWS = 1000


class Section:
    def __init__(self, name: str, reader: pa.RecordBatchReader, progress: Callable[[int], None]) -> None:
        self.name = name
        self.schema: pa.Schema = reader.schema
        self.rows = 0
        self._reader = reader
        self._progress = progress
        self._first: list[pa.RecordBatch] = []

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for batch in self._reader:
            if self.rows < KEPT_ROWS:
                self._first.append(batch.slice(0, KEPT_ROWS - self.rows))
            self.rows += batch.num_rows
            self._progress(self.rows)
            yield batch

    @property
    def first_rows(self) -> pa.Table:
        return pa.Table.from_batches(self._first, self.schema)


def file_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "-", text).strip("-")[:60] or "report"
