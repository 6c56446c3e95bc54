"""Small things about Arrow that sources, warehouses and steps have in common."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tidemill.warehouse.arrow import parquet_batches


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_floating(kind))


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def offered(source: pa.RecordBatchReader | pa.Table | Sequence[Path]) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    """The rows that come with a statement. A file's batches may lack columns, or have narrower types."""
    if isinstance(source, pa.Table | pa.RecordBatchReader):
        return source.schema, source.to_batches(65_536) if isinstance(source, pa.Table) else source
    schema = pa.unify_schemas([pq.ParquetFile(path).schema_arrow for path in source], promote_options="permissive")
    return schema, (batch for path in source for batch in parquet_batches(pq.ParquetFile(path, pre_buffer=False)))


def as_json(text: pa.Array) -> pa.Array:
    """The text must be valid JSON."""
    return pa.ExtensionArray.from_storage(pa.json_(), text.cast(pa.string()))


def as_uuid(text: pa.Array) -> pa.Array:
    """Raises `ValueError` unless each value is 32 hex digits, with or without hyphens."""
    digits = pc.fill_null(pc.replace_substring(text, "-", ""), "0" * 32).cast(pa.binary(32))
    data = bytes.fromhex(str(digits.buffers()[1][: 32 * len(digits)], "ascii")) if len(digits) else b""
    values = pa.Array.from_buffers(pa.binary(16), len(digits), [None, pa.py_buffer(data)])
    return pa.ExtensionArray.from_storage(pa.uuid(), pc.if_else(text.is_valid(), values, None))
