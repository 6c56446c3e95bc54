"""Rows as JSON and as text, with every digit kept."""

import math
from collections.abc import Iterable, Iterator
from datetime import date, time
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow as pa

from tidemill.warehouse.arrow import values

_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


def distinct_names(names: Iterable[str]) -> list[str]:
    """A result may name two columns alike; an object or a file may not."""
    taken: dict[str, None] = {}
    for name in names:
        unique, number = name, 1
        while unique in taken:
            unique = f"{name}_{(number := number + 1)}"
        taken[unique] = None
    return list(taken)


def records(batch: pa.RecordBatch | pa.Table) -> list[dict[str, Any]]:
    names = distinct_names(batch.schema.names)
    return [dict(zip(names, row, strict=True)) for row in _rows(batch)]


def _rows(batch: pa.RecordBatch | pa.Table) -> Iterator[tuple[Any, ...]]:
    columns = [list(map(_spelled, values(c))) if _needs_spelling(c.type) else values(c) for c in batch.columns]
    return zip(*columns, strict=True)


def json_array(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    """A list of objects, in pieces."""
    opening = b"["
    for batch in batches:
        if batch.num_rows:
            yield opening + _encode(records(batch))[1:-1]
            opening = b","
    yield b"[]\n" if opening == b"[" else b"]\n"


def json_rows(batch: pa.RecordBatch | pa.Table) -> list[bytes]:
    """Each row as a JSON list."""
    return list(map(_encode, _rows(batch)))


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
    spelled = _spelled(value)
    return _encode(spelled).decode() if isinstance(spelled, bool | list | dict) else str(spelled)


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
