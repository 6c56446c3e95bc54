"""Moves Arrow rows into and out of Spark without changing a value."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from tidemill.connectors.arrow import offered
from tidemill.core.errors import TidemillError
from tidemill.spec.reading import MAX_DIGITS

# Well under the 128 MB that Spark takes in one message.
PIECE_BYTES = 2**25
BATCH_ROWS = 8192


def outgoing(stream: bytes) -> pa.Table:
    table = pa.ipc.open_stream(stream).read_all()
    for field in table.schema:
        parts = [part.name for part in field.type] if pa.types.is_struct(field.type) else []
        if parts == ["value", "metadata"] and b"variant" in (field.type[1].metadata or {}):
            raise TidemillError(f"The column '{field.name}' is a VARIANT. Select to_json() of it.")
    return table


def pieces(source: pa.RecordBatchReader | pa.Table | Sequence[Path]) -> Iterator[pa.Table]:
    """At least one, in types that Spark has."""
    schema, batches = offered(source)
    wanted = pa.schema([(field.name, _type(field.type, field.name)) for field in schema])
    held, size, sent = [], 0, False
    for batch in batches:
        for start in range(0, len(batch), BATCH_ROWS):
            held.append(_converted(batch.slice(start, BATCH_ROWS), wanted))
            if (size := size + held[-1].nbytes) >= PIECE_BYTES:
                yield pa.Table.from_batches(held)
                held, size, sent = [], 0, True
    if held or not sent:
        yield pa.Table.from_batches(held, wanted)


def _converted(batch: pa.RecordBatch, wanted: pa.Schema) -> pa.RecordBatch:
    columns = []
    for field in wanted:
        array = batch[field.name] if field.name in batch.schema.names else pa.nulls(len(batch), field.type)
        if isinstance(array.type, pa.UuidType):
            array = pa.array([item and str(item) for item in array.to_pylist()], pa.string())
        try:
            columns.append((array.storage if isinstance(array, pa.ExtensionArray) else array).cast(field.type))
        except pa.ArrowException as error:
            raise TidemillError(f"Spark cannot hold the column '{field.name}' exactly: {error}") from None
    return pa.RecordBatch.from_arrays(columns, schema=wanted)


def _type(kind: pa.DataType, column: str) -> pa.DataType:
    types = pa.types
    texts = (pa.null(), pa.string(), pa.large_string(), pa.string_view())
    if kind in texts or isinstance(kind, pa.UuidType | pa.JsonType) or types.is_time(kind):
        return pa.string()
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(kind):
        return pa.binary()
    if types.is_unsigned_integer(kind):
        return {8: pa.int16(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20, 0)}[kind.bit_width]
    if types.is_decimal(kind) and kind.precision <= MAX_DIGITS:
        return pa.decimal128(kind.precision, kind.scale)
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if types.is_date(kind):
        return pa.date32()
    if types.is_duration(kind):
        return pa.duration("us")
    if types.is_dictionary(kind):
        return _type(kind.value_type, column)
    if types.is_map(kind):
        return pa.map_(_type(kind.key_type, column), _type(kind.item_type, column))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return pa.list_(_type(kind.value_type, column))
    if types.is_struct(kind):
        return pa.struct([(field.name, _type(field.type, column)) for field in kind])
    if types.is_signed_integer(kind) or kind in (pa.bool_(), pa.float32(), pa.float64()):
        return kind
    raise TidemillError(f"Spark cannot hold the column '{column}', of type {kind}. Cast it to text or a number.")
