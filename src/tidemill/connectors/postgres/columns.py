"""How each PostgreSQL type is selected and turned into Arrow without changing its values.

The driver misreads infinite dates and arrays of several dimensions, and returns raw bytes for types that it does
not know. So only plain types are read as they are, and the server renders the rest.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from tidemill.connectors.arrow import as_json
from tidemill.connectors.database import Column, Kind
from tidemill.connectors.exact import Notes, fitted_decimals
from tidemill.spec.reading import MAX_DIGITS
from tidemill.warehouse.protocol import quote

PLAIN = {"boolean", "smallint", "integer", "bigint", "real", "double precision", "bytea", "time without time zone"}
TEXT = {"text", "character varying", "character", "name"}
KINDS: dict[str, Kind] = {
    "date": "date",
    "timestamp without time zone": "zoneless",
    "timestamp with time zone": "zoned",
    **dict.fromkeys(TEXT, "text"),
}
# For days and for microseconds since 1970: the first of year 1, the last of year 9999, and what infinity wraps
# round to when the driver moves the epoch.
LIMITS = {
    32: (-719_162, 2_932_896, -2_147_472_692),
    64: (-62_135_596_800_000_000, 253_402_300_799_999_999, -9_222_425_352_054_775_809),
}


@dataclass(frozen=True)
class Reading:
    sql: str
    convert: Callable[[pa.Array, Notes], pa.Array] = lambda values, notes: values


def bare(type_name: str) -> str:
    return re.sub(r"\(.*\)", "", type_name)


def is_list(column: Column) -> bool:
    return column.type.endswith("[]") and bare(column.type)[:-2] in PLAIN | TEXT


def reading(column: Column, *, nested: bool = False) -> Reading:
    """`nested` says that an array column holds values of several dimensions."""
    name, kind = quote(column.name), bare(column.type)
    if kind in {*PLAIN, *TEXT, "uuid"} or (is_list(column) and not nested):
        return Reading(name)
    if kind in ("json", "jsonb") or kind.endswith("[]"):
        return Reading(f"to_json({name})::text", lambda values, notes: as_json(values))
    if kind in ("numeric", "money"):
        return Reading(f"{name}::numeric::text", lambda values, notes: _decimals(values, notes, column.type))
    if kind in KINDS:
        return Reading(name, _times)
    return Reading(f"case when {name} is distinct from null then format('%s', {name}) end")


def _times(values: pa.Array, notes: Notes) -> pa.Array:
    """Keeps them within the years 1 to 9999, which is all that Python and most readers can hold."""
    low, high, wrapped = LIMITS[values.type.bit_width]
    ticks = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
    if all(end is None or low <= end <= high for end in pc.min_max(ticks).as_py().values()):
        return values
    late = pc.or_(pc.greater(ticks, high), pc.less_equal(ticks, wrapped))
    for outside, limit, day in ((late, high, date.max), (pc.and_not(pc.less(ticks, low), late), low, date.min)):
        if outside.true_count:
            notes[f"infinite or out of range, and loaded as {day}"] += outside.true_count
            ticks = pc.if_else(outside, pa.scalar(limit, ticks.type), ticks)
    return ticks.view(values.type)


def _decimals(text: pa.Array, notes: Notes, type_name: str) -> pa.Array:
    precision, scale = map(int, re.findall(r"-?\d+", type_name) or (MAX_DIGITS + 1, 0))
    if not 0 <= scale <= precision <= MAX_DIGITS:
        return fitted_decimals(_finite(text, notes), notes)
    try:
        return text.cast(pa.decimal128(precision, scale))
    except pa.ArrowInvalid:
        return _finite(text, notes).cast(pa.decimal128(precision, scale))


def _finite(text: pa.Array, notes: Notes) -> pa.Array:
    odd = pc.is_in(text, pa.array(["NaN", "Infinity", "-Infinity"]))
    if not odd.true_count:
        return text
    notes["NaN or infinite, and loaded as NULL"] += odd.true_count
    return pc.if_else(odd, None, text)
