"""Rows as JSON and as text, with every digit kept."""

import math
from collections.abc import Iterable, Iterator
from datetime import date, time
from decimal import Decimal
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tidemill.warehouse.arrow import in_pieces, joined_bytes, values
from tidemill.warehouse.spelling import spelled

NEEDS_ESCAPE = r'["\\\x00-\x1f]'
_encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=str)
_encode = _encoder.encode


def distinct_names(names: Iterable[str]) -> list[str]:
    """A result may name two columns alike; an object or a file may not."""
    taken: dict[str, None] = {}
    for name in names:
        unique, number = name, 1
        while unique in taken:
            unique = f"{name}_{(number := number + 1)}"
        taken[unique] = None
    return list(taken)


def json_array(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    """A list of objects, in pieces."""
    opening = b"["
    for piece in chain.from_iterable(map(in_pieces, batches)):
        parts: list[str | pa.Array] = []
        for name, column in zip(distinct_names(piece.schema.names), piece.columns, strict=True):
            parts += [f"{',' if parts else ',{'}{_encode(name).decode()}:", _json_texts(column)]
        objects = pc.binary_join_element_wise(*parts, "}", "", null_handling="replace", null_replacement="null")
        yield opening + joined_bytes(objects)[1:]
        opening = b","
    yield b"[]\n" if opening == b"[" else b"]\n"


def json_rows(batch: pa.RecordBatch | pa.Table) -> list[bytes]:
    """Each row as a JSON list."""
    return list(map(_encode, zip(*map(_json_values, batch.columns), strict=True)))


def _json_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    return list(map(_spelled, values(column))) if _needs_spelling(column.type) else values(column)


def _json_texts(column: pa.Array) -> pa.Array:
    if pa.types.is_string(column.type) and not pc.match_substring_regex(column, NEEDS_ESCAPE).true_count:
        return pc.binary_join_element_wise('"', column, '"', "")
    if (text := spelled(column, iso=True)) is not None:
        return pc.binary_join_element_wise('"', text, '"', "") if pa.types.is_temporal(column.type) else text
    lines = pa.array([_encoder.encode_lines(_json_values(column))], pa.string())
    return pc.split_pattern(lines, "\n").values[:-1]


def text_array(column: pa.Array) -> pa.Array:
    """Like `as_texts`."""
    if pa.types.is_string(column.type):
        return column
    return pa.array(as_texts(column), pa.string()) if (text := spelled(column)) is None else text


def as_texts(column: pa.Array | pa.ChunkedArray) -> list[str | None]:
    plain = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return values(column) if plain else list(map(as_text, values(column)))


def as_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    if isinstance(value, date | time):
        return str(value)
    plain = _spelled(value)
    return _encode(plain).decode() if isinstance(plain, bool | list | dict) else str(plain)


def _needs_spelling(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_nested(kind) or pa.types.is_interval(kind))


def _spelled(value: Any) -> Any:
    """JSON has no interval and no number that is not finite, and null would be another value."""
    if isinstance(value, float):
        return value if math.isfinite(value) else {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}[str(value)]
    if isinstance(value, pa.MonthDayNano):
        return f"P{value.months}M{value.days}DT{Decimal(value.nanoseconds).scaleb(-9).normalize():f}S"
    if isinstance(value, list | tuple):
        return [_spelled(item) for item in value]
    if isinstance(value, dict):
        return {key: _spelled(item) for key, item in value.items()}
    return value
