"""Arrow batches as DataRow messages, put together by Arrow itself."""

import struct
from decimal import Decimal
from itertools import islice
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from tidemill.pgwire.texts import array_text, each, micros, plain, texts
from tidemill.pgwire.types import EPOCH_DAYS, EPOCH_MICROS, Column, Type
from tidemill.warehouse.arrow import INFINITE

NUMBERS = {"bool": pa.int8(), "int2": pa.int16(), "int4": pa.int32(), "int8": pa.int64()}
NOT_FINITE = {"NaN": 0xC000, "Infinity": 0xD000, "-Infinity": 0xF000}
NEGATIVE = 0x4000


def data_rows(batch: pa.RecordBatch, columns: list[Column], binary: list[bool]) -> memoryview:
    fields = [pa.repeat(pa.scalar(struct.pack("!h", len(columns))), batch.num_rows)]
    for array, column, as_binary in zip(batch.columns, columns, binary, strict=True):
        cells = (_arrays if column.is_array else _cells)(array, column.type, as_binary)
        fields += [_big_endian(pc.binary_length(cells).fill_null(-1)), cells]
    bodies = pc.binary_join_element_wise(*fields, b"", null_handling="replace")
    lengths = _big_endian(pc.add(pc.binary_length(bodies), pa.scalar(4, pa.int32())))
    messages = pc.binary_join_element_wise(b"D", lengths, bodies, b"")
    return memoryview(messages.buffers()[2])[: messages.total_values_length].cast("B")


def _big_endian(numbers: pa.Array) -> pa.Array:
    return pc.binary_reverse(numbers.view(pa.binary(numbers.type.byte_width)).cast(pa.binary()))


def _cells(array: pa.Array, kind: Type, binary: bool) -> pa.Array:
    array = plain(array)
    match kind.name if binary else "text":
        case name if name in NUMBERS:
            return _big_endian(array.cast(NUMBERS[name]))
        case "float4" | "float8" | "time":
            return _big_endian(array)
        case "date":
            return _since_2000(array.view(pa.int32()), EPOCH_DAYS)
        case "timestamp" | "timestamptz":
            return _since_2000(micros(array), EPOCH_MICROS)
        case "bytea":
            return array.cast(pa.binary())
        case "numeric":
            return each(texts(array, kind), _numeric, pa.binary())
        case "uuid":
            return each(texts(array, kind), lambda text: UUID(text).bytes, pa.binary())
        case "interval":
            packed = (v and struct.pack("!qii", v.nanoseconds // 1000, v.days, v.months) for v in array.to_pylist())
            return pa.array(packed, pa.binary())
    return texts(array, kind).cast(pa.binary())


def _since_2000(numbers: pa.Array, shift: int) -> pa.Array:
    top = INFINITE[numbers.type.bit_width]
    infinite = pc.if_else(pc.less(numbers, 0), pa.scalar(-top - 1, numbers.type), numbers)
    shifted = pc.subtract(numbers, pa.scalar(shift, numbers.type))
    return _big_endian(pc.if_else(pc.equal(pc.abs(numbers), top), infinite, shifted))


def _numeric(text: str) -> bytes:
    if text in NOT_FINITE:
        return struct.pack("!hhHh", 0, 0, NOT_FINITE[text], 0)
    whole, _, fraction = f"{Decimal(text):f}".lstrip("-").partition(".")
    digits = "0" * (-len(whole) % 4) + whole + fraction + "0" * (-len(fraction) % 4)
    groups, weight = [int(digits[at : at + 4]) for at in range(0, len(digits), 4)], (len(whole) - 1) // 4
    while groups and not groups[0]:
        groups, weight = groups[1:], weight - 1
    while groups and not groups[-1]:
        groups.pop()
    sign = NEGATIVE if text[0] == "-" else 0
    return struct.pack(f"!hhHh{len(groups)}h", len(groups), weight if groups else 0, sign, len(fraction), *groups)


def _arrays(array: pa.Array, kind: Type, binary: bool) -> pa.Array:
    def packed(items: list[bytes | None]) -> bytes:
        if not binary:
            return array_text(items)
        head = struct.pack("!3i", bool(items), None in items, kind.oid) + struct.pack("!ii", len(items), 1) * bool(
            items
        )
        return head + b"".join(b"\xff" * 4 if item is None else len(item).to_bytes(4) + item for item in items)

    cells = iter(_cells(array.flatten(), kind, binary).to_pylist())
    sizes = pc.list_value_length(array).to_pylist()
    return pa.array((None if size is None else packed(list(islice(cells, size))) for size in sizes), pa.binary())
