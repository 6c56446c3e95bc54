"""Rows as JSON and as text, with every digit kept."""

import math
from collections.abc import Iterable, Iterator
from datetime import date, time
from decimal import Decimal
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa

from tidemill.warehouse.arrow import in_pieces, values
lazy from tidemill.warehouse.spelling import json_objects

FEW_ROWS = 100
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
        yield opening + _objects(piece)
        opening = b","
    yield b"[]\n" if opening == b"[" else b"]\n"


def json_rows(batch: pa.RecordBatch | pa.Table) -> list[bytes]:
    """Each row as a JSON list."""
    return list(map(_encode, zip(*map(_json_values, batch.columns), strict=True)))


def _json_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    return list(map(_spelled, values(column))) if _needs_spelling(column.type) else values(column)


def json_lines(column: pa.Array) -> bytes:
    return _encoder.encode_lines(_json_values(column))


def _objects(piece: pa.RecordBatch) -> bytes:
    names = distinct_names(piece.schema.names)
    if piece.num_rows <= FEW_ROWS:
        found = zip(*map(_json_values, piece.columns), strict=True)
        return _encode([dict(zip(names, row, strict=True)) for row in found])[1:-1]
    return json_objects([_encode(name).decode() for name in names], piece.columns)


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
