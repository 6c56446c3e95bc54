"""Cron expressions, and the instants at which they fire.

Clock changes follow cron(8). A fixed time that the clocks skip fires at the end of the gap, and one that they
repeat fires once. An expression whose minute or hour starts with `*` follows elapsed time instead: it is
dropped in a gap and fires in both passes.
"""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from tidemill.core.errors import BadInput, suggest
from tidemill.core.words import counted

MINUTE = timedelta(minutes=1)
NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
FIELDS = {
    "minute": "0-59",
    "hour": "0-23",
    "day-of-month": "1-31 or L, and a day that the chosen months have",
    "month": "1-12 or jan-dec",
    "day-of-week": "0-7 or sun-sat, 5L for the last Friday or 1#2 for the second Monday",
}
WEEKDAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]
LONGEST = 500
# Far enough from the end of the calendar that the search for one more slot stays within it.
LAST_YEAR = 9900


@lru_cache(maxsize=4096)
def normalize(text: str) -> str:
    """The five fields that the text stands for. Refuses an expression that is malformed or can never fire."""
    if len(text) > LONGEST:
        raise BadInput(f"A cron expression can have at most {LONGEST} characters.")
    fields = text.lower().split()
    if len(fields) == 1 and fields[0].startswith("@"):
        if fields[0] not in NICKNAMES:
            raise BadInput(f"Unknown schedule '{text}'. {suggest(fields[0], NICKNAMES)}")
        return NICKNAMES[fields[0]]
    if len(fields) != 5:
        raise BadInput(
            f"The cron expression '{text}' has {counted(len(fields), 'field')}. Write five (minute, hour, "
            "day of month, month, day of week), as in '0 8 * * mon'."
        )
    # cronsim takes no name before L, and no range that ends on Sunday by name.
    fields[4] = re.sub("|".join(WEEKDAYS), lambda day: str(WEEKDAYS.index(day[0])), fields[4])
    fields[4] = re.sub(r"(?<=[1-6])-0\b", "-7", fields[4]).replace("7l", "0l").replace("7#", "0#")
    expression = " ".join(fields)
    try:
        fires = next(CronSim(expression, datetime(2000, 1, 1)), None)
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        raise BadInput(f"The cron expression '{text}' has a bad {field}. Use {FIELDS[field]}.") from None
    if fires is None:
        raise BadInput(f"The cron expression '{text}' can never fire: no date matches it. Change the days.")
    return expression


@dataclass(frozen=True)
class Schedule:
    cron: str
    timezone: str

    def starts(self, after: datetime) -> Iterator[datetime]:
        """The slots strictly after an instant, in order, in UTC."""
        for instant in self._candidates(after):
            if instant.year > LAST_YEAR:
                return
            if instant > after:
                yield (after := instant)

    def next(self, after: datetime) -> datetime | None:
        return _next(self, after.astimezone(UTC))

    def between(self, after: datetime, until: datetime) -> Iterator[datetime]:
        """The slots after one instant, up to and including another."""
        return takewhile(lambda slot: slot <= until, self.starts(after))

    def previous(self, before: datetime) -> datetime:
        """The last slot strictly before an instant."""
        return _previous(self, before.astimezone(UTC))

    @property
    def words(self) -> str:
        return _words(normalize(self.cron))

    def _candidates(self, after: datetime) -> Iterator[datetime]:
        expression, zone = normalize(self.cron), ZoneInfo(self.timezone)
        wildcard = any(field.startswith("*") for field in expression.split()[:2])
        wall = after.astimezone(zone).replace(tzinfo=None)
        first, second = _passes(wall, zone)
        second_passes: deque[datetime] = deque()
        # Inside a repeated hour, wall times that are already behind us come round again.
        for match in CronSim(expression, wall - (second - first)):
            first, second = _passes(match, zone)
            if first > second:
                if wildcard:
                    continue
                first = _end_of_gap(second, zone)
            elif first < second and wildcard:
                second_passes.append(second)
            while second_passes and second_passes[0] < first:
                yield second_passes.popleft()
            yield first


# Many jobs share a schedule, and a forecast asks the same again and again.
@lru_cache(maxsize=8192)
def _next(schedule: Schedule, after: datetime) -> datetime | None:
    return next(schedule.starts(after), None)


@lru_cache(maxsize=8192)
def _previous(schedule: Schedule, before: datetime) -> datetime:
    span = MINUTE
    while not (earlier := [slot for slot in schedule.between(before - 2 * span, before) if slot < before]):
        span *= 4
    return earlier[-1]


def _passes(wall: datetime, zone: ZoneInfo) -> tuple[datetime, datetime]:
    """Equal for an ordinary wall time, in order for a repeated one, and reversed for a skipped one."""
    return wall.replace(tzinfo=zone, fold=0).astimezone(UTC), wall.replace(tzinfo=zone, fold=1).astimezone(UTC)


def _end_of_gap(instant: datetime, zone: ZoneInfo) -> datetime:
    offset = instant.astimezone(zone).utcoffset()
    while instant.astimezone(zone).utcoffset() == offset:
        instant += MINUTE
    return instant


@lru_cache(maxsize=4096)
def _words(expression: str) -> str:
    minute, hour, *days = expression.split()
    if days == ["*", "*", "*"]:
        if hour == "*" and (every := re.fullmatch(r"\*/(2|3|4|5|6|10|12|15|20|30)", minute)):
            return f"Every {every[1]} minutes"
        if minute.isdigit() and (every := re.fullmatch(r"\*(?:/(2|3|4|6|8|12))?", hour)):
            period = f"{every[1]} hours" if every[1] else "hour"
            return f"Every {period}" + (f" at :{int(minute):02}" if int(minute) else "")
    if minute.isdigit() and hour.isdigit() and days[:2] == ["*", "*"]:
        names = [
            "Sundays",
            "Mondays",
            "Tuesdays",
            "Wednesdays",
            "Thursdays",
            "Fridays",
            "Saturdays",
            "Sundays",
        ]
        plain = {"*": "Daily", "1-5": "Weekdays"} | {str(number): name for number, name in enumerate(names)}
        if days[2] in plain:
            return f"{plain[days[2]]} at {int(hour):02}:{int(minute):02}"
    return CronSim(expression, datetime(2000, 1, 1)).explain()
