"""Arrow values on the wire and in Python."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa
lazy import pyarrow.parquet as pq

from tidemill.warehouse.protocol import Parameters

# How DuckDB writes an infinite date or timestamp, in days or ticks.
INFINITE = {32: 2**31 - 1, 64: 2**63 - 1}
BATCH_ROWS, BATCH_BYTES, PIECE_BYTES = 32_768, 16 << 20, 4 << 20


def pack(data: pa.Table | pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, data.schema) as writer:
        writer.write(data)
    return sink.getvalue()


def unpack(body: bytearray) -> pa.Table:
    return pa.ipc.open_stream(body).read_all()


def as_row(parameters: Parameters) -> pa.RecordBatch:
    return pa.record_batch(
        {
            name: [Decimal(value) if isinstance(value, int) and not -(2**63) <= value < 2**63 else value]
            for name, value in parameters.items()
        }
    )


def values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Like `to_pylist`, but a date or time that Python cannot hold, such as infinity, comes as text."""
    if pa.types.is_time64(column.type):  # Python would wrap 24:00 round to 00:00
        day = 86400 * {"us": 10**6, "ns": 10**9}[column.type.unit]
        return ["24:00:00" if scalar.value == day else scalar.as_py() for scalar in column]
    try:
        return list(column.to_pylist())
    except OverflowError, ValueError:
        return [_value(scalar) for scalar in column]


def rows(data: pa.Table | pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    return zip(*map(values, data.columns), strict=True)


def _value(scalar: pa.Scalar) -> Any:
    try:
        return scalar.as_py()
    except OverflowError, ValueError:
        if pa.types.is_struct(scalar.type):
            return {name: _value(item) for name, item in scalar.items()}
        if pa.types.is_nested(scalar.type):
            return values(scalar.values)
        if abs(scalar.value) == INFINITE[scalar.type.bit_width]:
            return "infinity" if scalar.value > 0 else "-infinity"
        return scalar.cast(pa.string()).as_py()


def parquet_batches(file: pq.ParquetFile, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
    """Fewer rows at a time when they are long."""
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    width = max((group.total_byte_size // (group.num_rows or 1) for group in groups), default=0)
    yield from file.iter_batches(min(BATCH_BYTES // (width or 1) + 1, BATCH_ROWS), columns=columns)


def in_pieces(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """For work that makes several copies."""
    step = max(batch.num_rows * PIECE_BYTES // (batch.nbytes or 1), 1)
    return (batch.slice(start, step) for start in range(0, batch.num_rows, step))


def joined_bytes(texts: pa.Array) -> bytes:
    """Of a string array that Arrow has just made."""
    return bytes(texts.buffers()[2][: texts.view(pa.binary()).total_values_length])
