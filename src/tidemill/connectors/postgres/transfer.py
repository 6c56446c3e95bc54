"""Moves Arrow rows into and out of a PostgreSQL warehouse without changing a value."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tidemill.connectors.arrow import empty_batch, offered
from tidemill.core.errors import TidemillError
from tidemill.spec.reading import MAX_DIGITS
from tidemill.warehouse.arrow import INFINITE, values
from tidemill.warehouse.protocol import TYPE, quote

Convert = Callable[[pa.Array], pa.Array]

# The driver reads these as they are.
PLAIN = {"bool", "int2", "int4", "int8", "float4", "float8", "text", "varchar", "bpchar", "name", "bytea", "time"}
# And these, though not in an array.
PLAIN_ALONE = {"uuid", "json", "jsonb", "interval"}
TIMES = {"date", "timestamp", "timestamptz"}
KNOWN = {*PLAIN, *PLAIN_ALONE, *TIMES, "numeric"}
TYPE_NAME = b"POSTGRESQL:type"
# It moves the epoch from 2000 to 1970 in infinite values too, which wraps them round.
SHIFTS = {32: 10_957, 64: 946_684_800_000_000}


def outgoing(
    schema: pa.Schema, sql: str, measure: Callable[[str], Sequence[Any]]
) -> tuple[str, pa.Schema, list[Convert]]:
    """For a query that the driver describes so: the SELECT to run instead, its schema, and each column's last step."""
    source = f"({sql}\n) as q({', '.join(f'c{n}' for n in range(len(schema)))})"
    schema = _with_type_names(schema, source, measure)
    questions = {n: question for n, field in enumerate(schema) if (question := _question(field, f"c{n}"))}
    answers = measure(f"select {', '.join(questions.values())} from {source}") if questions else ()
    answered = dict(zip(questions, answers, strict=True))
    plans = [_outgoing(field, f"c{n}", answered.get(n)) for n, field in enumerate(schema)]
    fields = [
        pa.field(field.name, plan[1], metadata={TYPE: _type_name(field)})
        for field, plan in zip(schema, plans, strict=True)
    ]
    return (
        f"select {', '.join(plan[0] for plan in plans)} from {source}",
        pa.schema(fields),
        [plan[2] for plan in plans],
    )


def _with_type_names(schema: pa.Schema, source: str, measure: Callable[[str], Sequence[Any]]) -> pa.Schema:
    """The driver's list of types may be older than those that users have made, so the server names the rest."""
    if others := [n for n, field in enumerate(schema) if _type_name(field).removeprefix("_") not in KNOWN]:
        # COALESCE turns a domain into its base type.
        names = (f"(select typname::text from pg_type where oid = pg_typeof(coalesce(c{n}, null)))" for n in others)
        empty = f"(select) as one left join (select * from {source} limit 0) as q on true"
        for n, name in zip(others, measure(f"select {', '.join(names)} from {empty}"), strict=True):
            schema = schema.set(n, schema.field(n).with_metadata({TYPE_NAME: name}))
    return schema


def _type_name(field: pa.Field) -> str:
    return str(field.metadata[TYPE_NAME].decode())


def _size(field: pa.Field) -> tuple[int, int] | None:
    precision, scale = divmod(int(field.metadata.get(b"POSTGRESQL:typmod", -1)) - 4, 65_536)
    return (precision, scale) if 0 <= scale <= precision <= MAX_DIGITS and precision else None


def _question(field: pa.Field, column: str) -> str | None:
    """What only the values can tell: the digits of a number of no set size, an array's dimensions."""
    kind = _type_name(field)
    if kind == "numeric" and not _size(field):
        scale = f"coalesce(max(scale({column})), 0)"
        digits = f"coalesce(max(length(trunc(abs({column}))::text)), 0) + {scale}"
        # NaN and infinity have no scale.
        return f"case when {digits} <= {MAX_DIGITS} and count(scale({column})) = count({column}) then {scale} end"
    return f"coalesce(max(array_ndims({column})), 1)" if kind.startswith("_") and kind[1:] in PLAIN else None


def _outgoing(field: pa.Field, column: str, answer: int | None) -> tuple[str, pa.DataType, Convert]:
    kind = _type_name(field)
    if kind in PLAIN or kind in PLAIN_ALONE or (kind.startswith("_") and answer == 1):
        return column, field.type, lambda array: array
    if kind in TIMES:
        return column, field.type, _unwrap
    if kind.startswith("_"):
        return f"to_json({column})", pa.json_(), lambda array: array
    if kind == "numeric" and (size := _size(field) or (None if answer is None else (MAX_DIGITS, answer))):
        return f"{column}::text", pa.decimal128(*size), lambda array: array.cast(pa.decimal128(*size))
    return f"{column}::text", pa.string(), lambda array: array


def _whole(kind: pa.DataType) -> pa.DataType:
    return pa.int32() if kind.bit_width == 32 else pa.int64()


def _unwrap(array: pa.Array) -> pa.Array:
    whole, top = _whole(array.type), INFINITE[array.type.bit_width]
    numbers, wrapped = array.view(whole), SHIFTS[array.type.bit_width] - top - 2
    for seen, meant in ((wrapped, top), (wrapped + 1, -top)):
        numbers = pc.if_else(pc.equal(numbers, pa.scalar(seen, whole)), pa.scalar(meant, whole), numbers)
    return numbers.view(array.type)


def incoming(
    source: pa.RecordBatchReader | pa.Table | Sequence[Path],
) -> tuple[pa.Schema, Iterator[pa.RecordBatch], str]:
    """Batches that the driver writes faithfully, and the select list that makes the real columns of them."""
    schema, batches = offered(source)
    plans = [_incoming(field, f"c{n}") for n, field in enumerate(schema)]

    def convert(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = {}
        for n, (field, (_, prepare)) in enumerate(zip(schema, plans, strict=True)):
            try:
                if batch.schema.names == schema.names:
                    array = batch.column(n)
                else:
                    array = batch[field.name] if field.name in batch.schema.names else pa.nulls(len(batch), field.type)
                columns[f"c{n}"] = prepare(array if array.type == field.type else array.cast(field.type))
            except pa.ArrowException as error:
                raise TidemillError(f"PostgreSQL cannot hold the column '{field.name}' exactly: {error}") from None
        return pa.record_batch(columns)

    select = ", ".join(f"{sql} as {quote(field.name)}" for field, (sql, _) in zip(schema, plans, strict=True))
    return convert(empty_batch(schema)).schema, map(convert, batches), select


def _incoming(field: pa.Field, column: str) -> tuple[str, Convert]:
    kind, types = field.type, pa.types
    if isinstance(kind, pa.UuidType):
        return f"encode({column}, 'hex')::uuid", lambda array: array.storage.cast(pa.binary())
    if isinstance(kind, pa.JsonType):
        return f"{column}::json", lambda array: array.storage.cast(pa.string())
    if (named := (field.metadata or {}).get(TYPE)) in (b"UUID", b"JSON"):
        return f"{column}::{named.decode()}", _as(pa.string())
    if types.is_decimal(kind) or kind == pa.uint64():
        size = f"{kind.precision}, {kind.scale}" if types.is_decimal(kind) else "20"
        return f"{column}::numeric({size})", _as(pa.string())
    if types.is_date(kind):
        return _or_infinite(column, 32, f"date 'epoch' + {column}"), _as(pa.date32(), pa.int32())
    if types.is_timestamp(kind):
        # In two parts, because an interval is multiplied in floating point.
        moment = f"timestamp 'epoch' + {column} / 1000000 * interval '1s' + {column} % 1000000 * interval '1us'"
        moment = _or_infinite(column, 64, moment)
        return f"({moment}) at time zone 'UTC'" if kind.tz else moment, _as(pa.timestamp("us", kind.tz), pa.int64())
    if simple := _simple(kind):
        return column, _as(simple)
    if (types.is_list(kind) or types.is_large_list(kind)) and (item := _simple(kind.value_type)):
        return column, _as(pa.list_(item))
    return f"{column}::json", _as_json


def _simple(kind: pa.DataType) -> pa.DataType | None:
    types = pa.types
    if types.is_dictionary(kind):
        return _simple(kind.value_type)
    if types.is_integer(kind):
        bits = kind.bit_width + types.is_unsigned_integer(kind)
        return pa.int16() if bits <= 16 else pa.int32() if bits <= 32 else pa.int64()
    if types.is_time(kind):
        return pa.time64("us")
    if types.is_duration(kind):
        return pa.duration("us")
    if kind in (pa.null(), pa.string(), pa.large_string(), pa.string_view()):
        return pa.string()
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(kind):
        return pa.binary()
    return kind if kind in (pa.bool_(), pa.float32(), pa.float64(), pa.month_day_nano_interval()) else None


def _as(*kinds: pa.DataType) -> Convert:
    def convert(array: pa.Array) -> pa.Array:
        for kind in kinds:
            array = array if array.type == kind else array.cast(kind)
        return array

    return convert


def _or_infinite(column: str, bits: int, finite: str) -> str:
    return (
        f"case {column} when {INFINITE[bits]} then 'infinity' when -{INFINITE[bits]} then '-infinity' else {finite} end"
    )


def _as_json(array: pa.Array) -> pa.Array:
    encoder = msgspec.json.Encoder(decimal_format="number")
    return pa.array([None if item is None else encoder.encode(item).decode() for item in values(array)], pa.string())
