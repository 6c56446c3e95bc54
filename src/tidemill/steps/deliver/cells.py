"""A sheet's rows as XML, put together by Arrow: a library that writes cell by cell takes ten times as long.

A value that a cell of its type cannot hold exactly is written as text, so it is never rounded.
"""

import re
from datetime import date, datetime

import pyarrow as pa
import pyarrow.compute as pc

from tidemill.warehouse.arrow import joined_bytes, values
from tidemill.warehouse.spelling import DAY, PYTHONS_DAYS, TICKS_A_SECOND, UNIX, wall_clock

DIGITS = 15
# A spreadsheet counts days wrongly before this one.
FIRST_DAY = (date(1900, 3, 1) - UNIX).days
UNIX_SERIAL = (UNIX - date(1899, 12, 30)).days
# What XML cannot hold is written as _x000B_, so text that looks like that needs it too.
UNWRITABLE = "[\x00-\x08\x0b-\x1f\ufffe\uffff]"
LOOKS_CODED = "x[0-9a-fA-F]{4}_"
ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def number_format(kind: pa.DataType) -> str | None:
    types = pa.types
    if types.is_decimal(kind) and kind.scale > 0:
        return "#,##0." + "0" * min(kind.scale, DIGITS)
    if types.is_integer(kind) or types.is_decimal(kind):
        return "0"  # no separators: many are ids or years
    if types.is_date(kind) or types.is_timestamp(kind):
        return "yyyy-mm-dd" if types.is_date(kind) else "yyyy-mm-dd hh:mm:ss"
    return "hh:mm:ss" if types.is_time(kind) else None


def cell_values(column: pa.Array) -> pa.Array | None:
    """Null where a cell would change the value. None for a column of text."""
    types, kind = pa.types, column.type
    if types.is_boolean(kind):
        return column.cast(pa.int8())
    if types.is_floating(kind):
        return _where(pc.is_finite(column), column.cast(pa.float64()))
    if types.is_integer(kind) or types.is_decimal(kind):
        return _numbers(column)
    if types.is_date(kind):
        days = column.cast(pa.date32()).view(pa.int32())
        return pc.add(_where(_in_calendar(days), days), UNIX_SERIAL)
    if types.is_timestamp(kind) or types.is_time(kind):
        return _moments(column)
    return None


def typed_cells(letters: str, rows: pa.Array, attributes: str, found: pa.Array) -> pa.Array:
    return _joined(f'<c r="{letters}', rows, f'"{attributes}><v>', found.cast(pa.string()), "</v></c>")


def text_cells(letters: str, rows: pa.Array, texts: pa.Array) -> pa.Array:
    if pc.match_substring_regex(texts, f"{UNWRITABLE}|_{LOOKS_CODED}").true_count:
        texts = pa.array([text and _coded(text) for text in texts.to_pylist()], pa.string())
    for sign, entity in ENTITIES.items():
        texts = pc.replace_substring(texts, sign, entity)
    return _joined(f'<c r="{letters}', rows, '" t="inlineStr"><is><t xml:space="preserve">', texts, "</t></is></c>")


def rows_xml(rows: pa.Array, cells: list[pa.Array]) -> bytes:
    parts = ['<row r="', rows, '">', *cells, "</row>"]
    return joined_bytes(pc.binary_join_element_wise(*parts, "", null_handling="replace"))


def _coded(text: str) -> str:
    return re.sub(f"{UNWRITABLE}|_(?={LOOKS_CODED})", lambda found: f"_x{ord(found[0]):04X}_", text)


def _numbers(column: pa.Array) -> pa.Array:
    if pa.types.is_decimal(column.type) and column.type.precision <= DIGITS:
        return column
    if pa.types.is_integer(column.type):
        return _where(pc.less(pc.abs(column.cast(pa.float64(), safe=False)), float(10**DIGITS)), column)
    text = column.cast(pa.string())
    digits = pc.ascii_trim(pc.replace_substring_regex(text, r"E.*|[-.]", ""), "0")
    small = pc.less(pc.abs(text.cast(pa.float64())), float(10**DIGITS))
    return _where(pc.and_(small, pc.less_equal(pc.binary_length(digits), DIGITS)), text)


def _moments(column: pa.Array) -> pa.Array:
    if dated := pa.types.is_timestamp(column.type):
        local = wall_clock(column)
        if local is None:
            moments = [value.replace(tzinfo=None) if isinstance(value, datetime) else None for value in values(column)]
            local = pa.array(moments, pa.timestamp("us"))
        column = local
    second = TICKS_A_SECOND[column.type.unit]
    ticks = column.view(pa.int64() if column.type.bit_width == 64 else pa.int32()).cast(pa.int64())
    days = pc.divide(ticks, DAY * second) if dated else pa.scalar(0)
    # The division rounds towards 1970.
    days = pc.subtract(days, pc.less(ticks, pc.multiply(days, DAY * second)).cast(pa.int64()))
    clock = pc.subtract(ticks, pc.multiply(days, DAY * second))
    # A spreadsheet shows the last half second as midnight of the next day.
    fits = pc.and_(_in_calendar(days), pc.less(clock, DAY * second - second // 2))
    if column.type.unit == "ns":
        fits = pc.and_(fits, pc.equal(pc.multiply(pc.divide(clock, 1000), 1000), clock))
    fraction = pc.divide(clock.cast(pa.float64()), float(DAY * second))
    return _where(fits, pc.add(pc.add(days, UNIX_SERIAL * dated).cast(pa.float64()), fraction))


def _in_calendar(days: pa.Array) -> pa.Array:
    return pc.and_(pc.greater_equal(days, FIRST_DAY), pc.less(days, PYTHONS_DAYS.stop))


def _where(fits: pa.Array, column: pa.Array) -> pa.Array:
    return pc.if_else(fits, column, None)


def _joined(*parts: pa.Array | str) -> pa.Array:
    """Null where a part is."""
    return pc.binary_join_element_wise(*parts, "")
