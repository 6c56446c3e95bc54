"""How Parquet is written: only with encodings that every reader knows, since extracts leave as they are."""

from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

# DuckDB stores groups of this many rows, and copies the rows once more if they come in any other number.
GROUP_ROWS = 122_880
SAMPLE_ROWS = 4096
# zstd would make smaller files, but costs more to write and to read.
OPTIONS = {
    "compression": "snappy",
    "use_dictionary": False,
    "write_statistics": False,
    "store_decimal_as_integer": True,
    "write_batch_size": 4096,
}


def parquet_writer(sink: Path | BinaryIO, schema: pa.Schema, like: pa.Table | None = None) -> pq.ParquetWriter:
    """Given many rows `like` those to come, it spends time only on the columns that get smaller for it."""
    tuned = _tuned(like.slice(0, SAMPLE_ROWS)) if like and len(like) >= 8 * SAMPLE_ROWS else {}
    return pq.ParquetWriter(sink, schema, **OPTIONS | tuned)


def random_columns(described: pq.FileMetaData) -> set[str]:
    """Those that were found not to be worth compressing, such as ids and hashes."""
    groups = map(described.row_group, range(min(described.num_row_groups, 1)))
    columns = (group.column(index) for group in groups for index in range(group.num_columns))
    return {column.path_in_schema for column in columns if column.compression == "UNCOMPRESSED"}


def _tuned(sample: pa.Table) -> dict[str, Any]:
    plain, coded = _try(sample), _try(sample, use_dictionary=True)
    repetitive = [path for path in plain if coded[path].total_uncompressed_size < plain[path].total_compressed_size / 2]
    random = [path for path, size in plain.items() if size.total_compressed_size > 0.75 * size.total_uncompressed_size]
    return {"use_dictionary": repetitive, "compression": dict.fromkeys(plain.keys() - random, "snappy")}


def _try(sample: pa.Table, **options: bool) -> dict[str, pq.ColumnChunkMetaData]:
    written: list[pq.FileMetaData] = []
    pq.write_table(sample, pa.MockOutputStream(), metadata_collector=written, **OPTIONS | options)
    group = written[0].row_group(0)
    return {column.path_in_schema: column for column in map(group.column, range(group.num_columns))}
