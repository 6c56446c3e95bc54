"""Columns in the protocol's text format. The common types never become Python values."""

import re
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from tidemill.pgwire.types import Type
from tidemill.warehouse.arrow import INFINITE
from tidemill.warehouse.json import as_texts

DAY = 86_400_000_000
UNIX = date(1970, 1, 1).toordinal()
# The calendar repeats after 400 years.
CYCLE = 146_097
FIRST_DAY, LAST_DAY = date(1, 1, 3).toordinal() - UNIX, date(9999, 12, 29).toordinal() - UNIX


def each(array: pa.Array, convert: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
    """Calls Python once for each distinct value."""
    coded = array.dictionary_encode()
    return pa.array(map(convert, coded.dictionary.to_pylist()), kind).take(coded.indices)


def plain(array: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        return array.dictionary_decode()
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def micros(array: pa.Array) -> pa.Array:
    """Timestamps as numbers, in which infinity stays infinite."""
    ticks, top = array.view(pa.int64()), INFINITE[64]
    factor = {"s": 1_000_000, "ms": 1000, "us": 1}[array.type.unit]
    return ticks if factor == 1 else pc.if_else(pc.equal(pc.abs(ticks), top), ticks, pc.multiply(ticks, factor))


def texts(array: pa.Array, kind: Type) -> pa.Array:
    array = plain(array)
    if pa.types.is_string(array.type):
        return array
    match kind.name:
        case "bool":
            return pc.if_else(array, "t", "f")
        case "int2" | "int4" | "int8":
            return array.cast(pa.string())
        case "float4" | "float8":
            text = pc.replace_substring(array.cast(pa.string()), "inf", "Infinity")
            return pc.if_else(pc.is_nan(array), "NaN", text)
        case "numeric":
            text = array.cast(pa.string())
            scientific = pc.any(pc.match_substring(text, "E")).as_py()
            return each(text, lambda number: f"{Decimal(number):f}", pa.string()) if scientific else text
        case "date":
            days = array.view(pa.int32())
            return array.cast(pa.string()) if _ordinary(days, 1) else each(days, _day, pa.string())
        case "timestamp" | "timestamptz":
            return _timestamps(micros(array), array.type.tz)
        case "time":
            return each(array.view(pa.int64()), _clock, pa.string())
        case "interval":
            return pa.array([value and _interval(*value) for value in array.to_pylist()], pa.string())
        case "uuid":
            return each(array, lambda value: str(UUID(bytes=value)), pa.string())
    if pa.types.is_temporal(array.type) and array.type.bit_width == 64:  # in nanoseconds
        ticks = array.view(pa.int64())
        infinite = pc.if_else(pc.less(ticks, 0), "-infinity", "infinity")
        return pc.if_else(pc.equal(pc.abs(ticks), INFINITE[64]), infinite, array.cast(pa.string()))
    return pa.array(as_texts(array), pa.string())


def array_text(items: list[bytes | None]) -> bytes:
    return b"{" + b",".join(map(_item, items)) + b"}"


def _item(text: bytes | None) -> bytes:
    if text is None:
        return b"NULL"
    bare = re.fullmatch(rb'[^\s{},"\\]+', text) and text.upper() != b"NULL"
    return text if bare else b'"' + text.replace(b"\\", b"\\\\").replace(b'"', b'\\"') + b'"'


def _ordinary(numbers: pa.Array, per_day: int) -> bool:
    low, high = (value or 0 for value in pc.min_max(numbers).as_py().values())
    return bool(FIRST_DAY * per_day <= low and high <= LAST_DAY * per_day)


def _timestamps(numbers: pa.Array, zone: str | None) -> pa.Array:
    if not _ordinary(numbers, DAY):
        return each(numbers, lambda number: _instant(number, "+00" if zone else ""), pa.string())
    local = pc.local_timestamp(numbers.view(pa.timestamp("us", zone)))
    text = pc.ascii_rtrim(pc.ascii_rtrim(local.cast(pa.string()), "0"), ".")
    if not zone:
        return text
    offsets = each(pc.subtract(local.view(pa.int64()), numbers), _offset, pa.string())
    return pc.binary_join_element_wise(text, offsets, "")


def _day(days: int, rest: str = "") -> str:
    if abs(days) == INFINITE[32]:
        return "infinity" if days > 0 else "-infinity"
    cycles, inside = divmod(days + UNIX - 1, CYCLE)
    day = date.fromordinal(inside + 1)
    year = day.year + 400 * cycles
    return f"{year:04}-{day:%m-%d}{rest}" if year > 0 else f"{1 - year:04}-{day:%m-%d}{rest} BC"


def _instant(number: int, offset: str) -> str:
    if abs(number) == INFINITE[64]:
        return "infinity" if number > 0 else "-infinity"
    return _day(number // DAY, f" {_clock(number % DAY)}{offset}")


def _clock(number: int) -> str:
    seconds, fraction = divmod(number, 1_000_000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}" + f".{fraction:06}".rstrip("0").rstrip(".")


def _offset(number: int) -> str:
    return ("-" if number < 0 else "+") + _clock(abs(number)).removesuffix(":00").removesuffix(":00")


def _interval(months: int, days: int, nanoseconds: int) -> str:
    years = int(months / 12)
    counts = {"year": years, "mon": months - 12 * years, "day": days}
    parts = [f"{count} {unit}{'' if count == 1 else 's'}" for unit, count in counts.items() if count]
    if nanoseconds or not parts:
        sign = "-" if nanoseconds < 0 else "+" if min(counts.values()) < 0 else ""
        parts.append(sign + _clock(abs(nanoseconds) // 1000))
    return " ".join(parts)
