"""Column types, in Arrow's terms: which ones extracts use, and which is wide enough for two."""

import msgspec
import pyarrow as pa
from pyarrow import types as kinds

from tidemill.connectors.arrow import as_json, is_number
from tidemill.spec.reading import MAX_DIGITS

JSON, UUID, TEXT = pa.json_(), pa.uuid(), pa.string()
ZONED = pa.timestamp("us", "UTC")
INTEGER_DIGITS = {pa.int16(): 5, pa.int32(): 10, pa.int64(): 19}
PLAINER = {
    pa.int8(): pa.int16(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.large_string(): TEXT,
    pa.string_view(): TEXT,
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
    pa.date64(): pa.date32(),
}
_encode = msgspec.json.Encoder(decimal_format="number").encode


def plain(kind: pa.DataType) -> pa.DataType:
    """The type that extracts use for this one. Each kind of value has one spelling, which warehouses share."""
    if kind in (JSON, UUID):
        return kind
    if isinstance(kind, pa.BaseExtensionType):
        return JSON if kind.extension_name == JSON.extension_name else plain(kind.storage_type)
    if kinds.is_dictionary(kind):
        return plain(kind.value_type)
    if kinds.is_timestamp(kind):
        return ZONED if kind.tz else pa.timestamp("us")
    if kinds.is_time(kind):
        return pa.time64("us")
    if kinds.is_decimal(kind):
        return pa.decimal128(kind.precision, kind.scale) if 0 <= kind.scale <= kind.precision <= MAX_DIGITS else TEXT
    if kinds.is_struct(kind):
        return pa.struct({field.name: plain(field.type) for field in kind}) if kind.num_fields else JSON
    if kinds.is_map(kind):
        return pa.map_(plain(kind.key_type), plain(kind.item_type))
    if kinds.is_union(kind):
        return JSON
    if kinds.is_nested(kind):
        return pa.list_(plain(kind.value_type))
    if kinds.is_interval(kind) or kinds.is_duration(kind):
        return TEXT
    return pa.binary() if kinds.is_fixed_size_binary(kind) else PLAINER.get(kind, kind)


def widen(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """A type for the values of both. Whether each fits a float, or 38 digits, must still be checked."""
    if one == other or kinds.is_null(other):
        return one
    if kinds.is_null(one):
        return other
    if is_number(one) and is_number(other):
        return _wider_number(one, other)
    if kinds.is_list(one) and kinds.is_list(other):
        item = widen(one.value_type, other.value_type)
        return pa.list_(item) if item is not None else None
    if kinds.is_struct(one) and kinds.is_struct(other):
        fields = {field.name: field.type for field in one}
        fields |= {field.name: widen(fields.get(field.name, pa.null()), field.type) for field in other}
        return pa.struct(fields) if all(kind is not None for kind in fields.values()) else None
    if JSON in (one, other):
        return JSON if kinds.is_nested(one) or kinds.is_nested(other) else None
    clock = [pa.date32(), pa.timestamp("us"), pa.timestamp("ns")]
    return max(one, other, key=clock.index) if one in clock and other in clock else None


def _wider_number(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if kinds.is_floating(one) or kinds.is_floating(other):
        return pa.float64()
    if one in INTEGER_DIGITS and other in INTEGER_DIGITS:
        return max(one, other, key=INTEGER_DIGITS.__getitem__)
    whole = max(INTEGER_DIGITS.get(kind) or kind.precision - kind.scale for kind in (one, other))
    scale = max(getattr(kind, "scale", 0) for kind in (one, other))
    return pa.decimal128(min(whole + scale, MAX_DIGITS), scale)


def catch_all(*types: pa.DataType) -> pa.DataType:
    """The type that holds values which share no other."""
    return JSON if any(kind == JSON or kinds.is_nested(kind) for kind in types) else TEXT


def convert(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Raises `pa.ArrowInvalid` rather than change a value."""
    if values.type == kind:
        return values
    if kinds.is_null(values.type):
        return pa.nulls(len(values), kind)
    if kind == JSON:
        if isinstance(values.type, pa.JsonType):
            return as_json(values.storage)
        return as_json(pa.array([item if item is None else _encode(item) for item in values.to_pylist()], pa.binary()))
    if kind == TEXT and (values.type == UUID or kinds.is_duration(values.type)):
        return pa.array([item if item is None else str(item) for item in values.to_pylist()], TEXT)
    if kind == TEXT and kinds.is_interval(values.type):
        return pa.array([item and _interval(*item) for item in values.to_pylist()], TEXT)
    if kinds.is_decimal(kind) and kinds.is_integer(values.type):
        values = values.cast(pa.decimal128(20, 0))
    if kinds.is_floating(kind) and kinds.is_decimal(values.type):
        floats = values.cast(TEXT).cast(kind)
        if not floats.cast(TEXT).cast(values.type).equals(values):
            raise pa.ArrowInvalid("A float cannot hold every digit")
        return floats
    return values.cast(kind)


def _interval(months: int, days: int, nanoseconds: int) -> str:
    return f"{months} months {days} days {nanoseconds // 1000} microseconds"
