"""Cursor values: stored exactly, moved only forwards, and counted back from."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Self

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tidemill.connectors.arrow import is_number
from tidemill.connectors.source import Cursor
from tidemill.core.errors import BadInput, TidemillError
from tidemill.steps.sync.types import TEXT, plain

PARSERS: dict[str, Callable[[str], Cursor]] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "int": int,
    "float": float,
    "Decimal": Decimal,
    "str": str,
}
ISO_DAY = r"^\d{4}-\d\d-\d\d"
# No wall clock is further ahead of UTC.
EAST = timedelta(hours=14)


class Mark(msgspec.Struct, frozen=True):
    """A cursor value as JSON keeps it."""

    type: str
    text: str

    @classmethod
    def of(cls, value: Cursor | None) -> Self | None:
        return None if value is None else cls(type(value).__name__, str(value))

    @property
    def value(self) -> Cursor:
        return PARSERS[self.type](self.text)

    def retyped(self, text: str) -> Mark:
        """Another value of the same column, as a person typed it."""
        try:
            value, own = PARSERS[self.type](text.strip()), self.value
        except ValueError, ArithmeticError:
            raise BadInput(f"'{text}' does not suit this cursor. Write it like {self.text}.") from None
        if isinstance(value, datetime) and isinstance(own, datetime):
            if value.tzinfo and not own.tzinfo:
                raise BadInput(f"This cursor has no time zone. Write it like {self.text}.")
            value = value.replace(tzinfo=value.tzinfo or own.tzinfo)
        return Mark(self.type, str(value))


def value_of(mark: Mark | None) -> Cursor | None:
    return mark.value if mark else None


def not_after(one: Cursor, other: Cursor) -> bool:
    """False also for values that cannot be compared, as after a change of the column's type."""
    try:
        return bool(one <= other)  # type: ignore[operator]
    except TypeError:
        return False


def counted_back(value: Cursor, lookback: timedelta | int | None) -> Cursor:
    if not lookback:
        return value
    if isinstance(value, int | float | Decimal):
        if isinstance(lookback, timedelta):
            raise TidemillError("The cursor is a number, so 'lookback' must be one too, as in lookback: 1000.")
        return value - lookback
    if isinstance(lookback, int):
        raise TidemillError(f"The cursor is no number, so 'lookback' needs a unit, as in lookback: {lookback}m.")
    if isinstance(value, str):
        return _text_counted_back(value, lookback)
    try:
        # For a date, part of a day reaches into the day before.
        return value - lookback if isinstance(value, datetime) else value + timedelta(days=(-lookback).days)
    except OverflowError:
        return value


def _text_counted_back(text: str, lookback: timedelta) -> str:
    try:
        earlier = counted_back((date if len(text) == 10 else datetime).fromisoformat(text), lookback)
    except ValueError:
        raise TidemillError("A lookback needs a cursor that is a date, a time or a number.") from None
    spelled = str(earlier).replace(" ", text[10:11])
    return spelled.replace("+00:00", "Z") if text.endswith("Z") else spelled


class Span:
    """The least and the greatest cursor among the rows fetched."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._now = datetime.now(UTC)
        self._lows: list[Cursor] = []
        self._highs: list[Cursor] = []
        self._present: list[Cursor] = []
        self.nulls = 0

    def add(self, values: pa.Array) -> None:
        self.nulls += values.null_count
        if values.null_count == len(values):
            return
        kind = plain(values.type)
        if not (is_number(kind) or kind in (TEXT, pa.date32()) or pa.types.is_timestamp(kind)):
            raise TidemillError(f"'{self._column}' cannot be a cursor. Choose a time, a date, a number or text.")
        values = values.cast(kind, safe=not pa.types.is_timestamp(kind))
        low, high = (end.as_py() for end in pc.min_max(values).values())
        self._lows.append(low)
        self._highs.append(high)
        if (horizon := self._horizon(high)) is None or not_after(high, horizon):
            self._present.append(high)
        elif (latest := pc.max(values.filter(pc.less_equal(values, horizon))).as_py()) is not None:
            self._present.append(latest)

    @property
    def low(self) -> Cursor | None:
        return _pick(min, self._lows)

    @property
    def high(self) -> Cursor | None:
        return _pick(max, self._highs)

    def next_cursor(self, saved: Cursor | None) -> Cursor | None:
        """One row stamped in the future must not carry the cursor past all the changes until then."""
        if self._present:
            return _pick(max, self._present)
        horizon = None if saved is None else self._horizon(saved)
        in_the_present = saved is not None and horizon is not None and not_after(saved, horizon)
        return None if in_the_present or str(self.high).startswith("9999") else self.high

    def _horizon(self, like: Cursor) -> Cursor | None:
        if isinstance(like, datetime):
            return self._now if like.tzinfo else (self._now + EAST).replace(tzinfo=None)
        if isinstance(like, date):
            return (self._now + EAST).date()
        # "~" sorts after any time of that day.
        return f"{(self._now + EAST).date()}~" if isinstance(like, str) and re.match(ISO_DAY, like) else None


def _pick(extreme: Callable[[list[Cursor]], Cursor], values: list[Cursor]) -> Cursor | None:
    try:
        return extreme(values) if values else None
    except TypeError:  # batches of different types
        return None
