"""How each PostgreSQL type is selected and turned into Arrow without changing its values.

The driver misreads infinite dates and arrays of several dimensions, and returns raw bytes for types that it does
not know. So only plain types are read as they are, and the server renders the rest.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.compute as pc

from tidemill.connectors.database import Column, Kind
from tidemill.connectors.exact import MAX_DIGITS, Notes, fitted_decimals
from tidemill.connectors.source import as_json
from tidemill.warehouse.protocol import quote

PLAIN = {"boolean", "smallint", "integer", "bigint", "real", "double precision", "bytea", "time without time zone"}
TEXT = {"text", "character varying", "character", "name"}
KINDS: dict[str, Kind] = {
    "date": "date",
    "timestamp without time zone": "zoneless",
    "timestamp with time zone": "zoned",
    **dict.fromkeys(TEXT, "text"),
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
    if kind in PLAIN or kind in TEXT or (is_list(column) and not nested):
        return Reading(name)
    if kind == "uuid":
        return Reading(f"uuid_send({name})", _uuids)
    if kind in ("json", "jsonb") or kind.endswith("[]"):
        return Reading(f"to_json({name})::text", lambda values, notes: as_json(values))
    if kind in ("numeric", "money"):
        return Reading(f"{name}::numeric::text", lambda values, notes: _decimals(values, notes, column.type))
    if kind in KINDS:
        # Years past 9999 and before 1 stand for themselves and for infinity; Python can hold neither.
        low, high = f"'0002-01-01 BC'::{kind}", f"'10001-01-01'::{kind}"
        return Reading(f"case when {name} > {high} then {high} when {name} < {low} then {low} else {name} end", _times)
    return Reading(f"case when {name} is distinct from null then format('%s', {name}) end")


def _uuids(values: pa.Array, notes: Notes) -> pa.Array:
    return pa.ExtensionArray.from_storage(pa.uuid(), values.cast(pa.binary(16)))


def _times(values: pa.Array, notes: Notes) -> pa.Array:
    zone = UTC if getattr(values.type, "tz", None) else None
    limits = (date.min, date.max) if pa.types.is_date(values.type) else (datetime.min, datetime.max)  # noqa: DTZ901
    low, high = (pa.scalar(at.replace(tzinfo=zone) if isinstance(at, datetime) else at, values.type) for at in limits)
    for limit, beyond, day in ((low, pc.less, date.min), (high, pc.greater, date.max)):
        if (outside := beyond(values, limit)).true_count:
            notes[f"infinite or out of range, and loaded as {day}"] += outside.true_count
            values = pc.if_else(outside, limit, values)
    return values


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
