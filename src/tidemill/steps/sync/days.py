"""Which day a row belongs to. A day runs from local midnight to local midnight."""

from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from tidemill.connectors.source import Days
from tidemill.core.errors import TidemillError
from tidemill.steps.sync.types import TEXT, ZONED, plain

DAY = timedelta(days=1)


def days_of(values: pa.Array, column: str, timezone: str) -> pa.Array:
    if values.null_count:
        raise TidemillError(f"A row has no value in '{column}', so it belongs to no day. Fill it, or change the mode.")
    kind = plain(values.type)
    try:
        if kind == ZONED:
            return pc.local_timestamp(values.cast(pa.timestamp(values.type.unit, timezone))).cast(pa.date32())
        if kind == TEXT:
            return pc.utf8_slice_codeunits(values.cast(TEXT), 0, 10).cast(pa.date32())
        if pa.types.is_date(kind) or pa.types.is_timestamp(kind) or not len(values):
            return values.cast(pa.date32()) if len(values) else pa.array([], pa.date32())
    except pa.ArrowInvalid:
        pass
    raise TidemillError(f"'{column}' must hold dates or times, such as 2027-03-14, to be the day of a row.")


def within(days: pa.Array, asked: Days) -> pa.Array:
    return pc.and_(pc.greater_equal(days, asked.first or date.min), pc.less_equal(days, asked.last or date.max))


def runs_of(days: Iterable[date]) -> list[Days]:
    """Days that follow each other, as ranges."""
    runs: list[Days] = []
    for day in sorted(days):
        if runs and runs[-1].last == day - DAY:
            runs[-1] = Days(runs[-1].first, day)
        else:
            runs.append(Days(day, day))
    return runs


def condition(column: str, kind: pa.DataType, ranges: list[Days], timezone: str) -> str:
    """SQL that holds for the rows of these days."""
    column = f"left({column}, 10)" if kind == TEXT else column

    def start(day: date) -> str:
        return f"'{datetime.combine(day, time(), ZoneInfo(timezone)) if kind == ZONED else day}'"

    terms = [
        f"({column} >= {start(first or date.min + DAY)}"
        + (f" and {column} < {start(last + DAY)})" if last and last < date.max else ")")
        for first, last in ranges
    ]
    return f"({' or '.join(terms) or 'false'})"
