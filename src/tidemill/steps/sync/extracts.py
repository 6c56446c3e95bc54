"""Extracts: Parquet files in a run's folder, one for a table or one for each of its days."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from tidemill.core.errors import NotFound
from tidemill.spec.sync import SyncStep
from tidemill.steps.context import Context
from tidemill.warehouse.arrow import parquet_batches

GONE = "This extract is no longer kept. Refetch the run to get its rows again."


def table_folder(step: SyncStep, context: Context) -> Path:
    """Holds all that a run keeps of one table."""
    return context.output_folder(f"extracts/{step.name}")


def open_extract(path: Path | BinaryIO) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(path, arrow_extensions_enabled=True, pre_buffer=False)
    except FileNotFoundError:
        raise NotFound(GONE) from None


def read_extracts(paths: Sequence[Path], columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
    for path in paths:
        with open_extract(path) as file:
            yield from parquet_batches(file, columns)


def read_page(path: Path | BinaryIO, offset: int = 0, limit: int = 100) -> pa.Table:
    """Reads only the row groups that hold the page."""
    with open_extract(path) as file:
        groups, start, skipped = [], 0, 0
        for index in range(file.num_row_groups):
            end = start + file.metadata.row_group(index).num_rows
            if end <= offset:
                skipped = end
            elif start < offset + limit:
                groups.append(index)
            start = end
        return file.read_row_groups(groups).slice(offset - skipped, limit)
