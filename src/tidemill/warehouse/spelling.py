"""Spells the commonest values as Python would, without making Python values of them, which takes ten times as long."""

from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from tidemill.warehouse.arrow import joined_bytes
from tidemill.warehouse.json import as_texts, json_lines

NEEDS_ESCAPE = r'["\\\x00-\x1f]'
UNIX = date(1970, 1, 1)
TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
DAY = 86_400
PYTHONS_DAYS = range((date.min - UNIX).days, (date.max - UNIX).days + 1)
# Arrow knows no summer time after these. Before them, some offsets have seconds.
ZONED_DAYS = range((date(1973, 1, 1) - UNIX).days, (date(2037, 1, 1) - UNIX).days)


def text_array(column: pa.Array) -> pa.Array:
    """Like `as_texts`."""
    if pa.types.is_string(column.type):
        return column
    return pa.array(as_texts(column), pa.string()) if (text := spelled(column)) is None else text


def json_objects(keys: list[str], columns: list[pa.Array]) -> bytes:
    """With commas between them. The keys are JSON already."""
    parts: list[str | pa.Array] = []
    for key, column in zip(keys, columns, strict=True):
        parts += [f",{key}:" if parts else f",{{{key}:", _json_texts(column)]
    objects = pc.binary_join_element_wise(*parts, "}", "", null_handling="replace", null_replacement="null")
    return joined_bytes(objects)[1:]


def _json_texts(column: pa.Array) -> pa.Array:
    if pa.types.is_string(column.type) and not pc.match_substring_regex(column, NEEDS_ESCAPE).true_count:
        return pc.binary_join_element_wise('"', column, '"', "")
    if (text := spelled(column, iso=True)) is not None:
        return pc.binary_join_element_wise('"', text, '"', "") if pa.types.is_temporal(column.type) else text
    return pc.split_pattern(pa.array([json_lines(column)], pa.string()), "\n").values[:-1]


def spelled(column: pa.Array, *, iso: bool = False) -> pa.Array | None:
    """None if it is left to Python. With `iso`, a timestamp has a T, and a Z for UTC."""
    types, kind = pa.types, column.type
    # Past six places Arrow turns to exponents.
    if types.is_integer(kind) or types.is_boolean(kind) or (types.is_decimal(kind) and 0 <= kind.scale <= 6):
        return column.cast(pa.string())
    if types.is_date32(kind) and _within(column.view(pa.int32()), PYTHONS_DAYS, 1):
        return column.cast(pa.string())
    if types.is_timestamp(kind) and kind.unit != "ns" and (local := wall_clock(column)) is not None:
        text = pc.replace_substring(local.cast(pa.timestamp("us")).cast(pa.string()), ".000000", "")
        text = pc.binary_replace_slice(text, 10, 11, "T") if iso else text
        if not kind.tz:
            return text
        offsets = pc.subtract(local.view(pa.int64()), column.view(pa.int64())).dictionary_encode()
        names = [_offset(ticks // TICKS_A_SECOND[kind.unit] // 60, iso) for ticks in offsets.dictionary.to_pylist()]
        return pc.binary_join_element_wise(text, pa.array(names, pa.string()).take(offsets.indices), "")
    return None


def wall_clock(instants: pa.Array) -> pa.Array | None:
    """Timestamps without their zone. None unless Arrow and Python agree on them all."""
    kind = instants.type
    days = PYTHONS_DAYS if kind.tz in (None, "UTC") else ZONED_DAYS
    if not _within(instants.view(pa.int64()), days, DAY * TICKS_A_SECOND[kind.unit]):
        return None
    try:
        return pc.local_timestamp(instants)
    except pa.ArrowInvalid:  # Python brings its own list of zones
        return None


def _within(ticks: pa.Array, days: range, a_day: int) -> bool:
    return all(extreme is None or extreme // a_day in days for extreme in pc.min_max(ticks).as_py().values())


def _offset(minutes: int, iso: bool) -> str:
    return (
        "Z" if iso and not minutes else f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
    )
