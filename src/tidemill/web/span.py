"""The stretch of time that the Schedule page draws."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import NamedTuple

from tidemill.core.clock import midnight
from tidemill.web.clock import Clock

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
# Marks any closer than this would run into each other.
CROWDED = timedelta(minutes=14)


class Stretch(NamedTuple):
    """Starts that are drawn as one mark."""

    first: datetime
    last: datetime
    starts: int


@dataclass
class Span:
    clock: Clock
    start: datetime
    end: datetime

    @classmethod
    def of_day(cls, clock: Clock, day: date) -> Span:
        return cls(clock, midnight(day, clock.zone), midnight(day + DAY, clock.zone))

    @classmethod
    def ahead(cls, clock: Clock) -> Span:
        start = clock.now.replace(second=0, microsecond=0)
        return cls(clock, start, start + DAY)

    @property
    def minutes(self) -> int:
        return (self.end - self.start) // MINUTE

    @property
    def has_now(self) -> bool:
        return self.start <= self.clock.now < self.end

    def at(self, instant: datetime) -> float:
        """In minutes from its start, and within it."""
        return round((min(max(instant, self.start), self.end) - self.start) / MINUTE, 1)

    def ticks(self) -> Iterator[tuple[float, str]]:
        """The even hours by the wall clock, and any hour that a clock change brings."""
        instant = self.start + timedelta(minutes=-self.start.minute % 15)
        while instant <= self.end:
            local = self.clock.local(instant)
            changed = local.utcoffset() != self.clock.local(instant - MINUTE).utcoffset()
            if changed or (local.minute == 0 and local.hour % 2 == 0):
                yield self.at(instant), "24:00" if instant == self.end and not local.hour else f"{local:%H:%M}"
            instant += 15 * MINUTE

    @property
    def clock_change(self) -> str | None:
        before, after = (self.clock.local(instant) for instant in (self.start - MINUTE, self.end))
        shift = (after.utcoffset() or timedelta(0)) - (before.utcoffset() or timedelta(0))
        way = f"clocks go {'forward' if shift > timedelta(0) else 'back'}, from {before:%Z} to {after:%Z}"
        if self.end - self.start != DAY:
            return f"This day has {(self.end - self.start) / HOUR:g} hours: {way}."
        inside = self.clock.local(self.start).utcoffset() != self.clock.local(self.end - MINUTE).utcoffset()
        return f"In these 24 hours, {way}." if inside else None


def stretches(starts: Sequence[datetime]) -> list[Stretch]:
    """Every start is in one. Those that crowd each other share theirs."""
    found, first = [], 0
    for index, start in enumerate(starts):
        if index + 1 == len(starts) or starts[index + 1] - start > CROWDED:
            found.append(Stretch(starts[first], start, index + 1 - first))
            first = index + 1
    return found
