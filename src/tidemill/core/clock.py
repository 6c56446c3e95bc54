"""Small rules about time: the grid, calendar months and backoff."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from tidemill.core.plan import Limits

# A slot or tick that is met within this time is late; beyond it, missed.
GRACE = timedelta(minutes=1)
# On a grid, a run ends this long before the next tick.
GRID_MARGIN = timedelta(minutes=1)


def next_tick(instant: datetime, limits: Limits) -> datetime:
    """The first instant, from this one on, at which the workspace lets a run start."""
    if limits.grid is None:
        return instant
    wall = instant.astimezone(ZoneInfo(limits.timezone)).replace(tzinfo=None)
    return instant + (wall.replace(minute=0, second=0, microsecond=0) - wall) % limits.grid


def month_of(instant: datetime, timezone: str) -> date:
    return instant.astimezone(ZoneInfo(timezone)).date().replace(day=1)


def end_of_month(month: date, timezone: str) -> datetime:
    return midnight((month + timedelta(days=31)).replace(day=1), timezone)


def midnight(day: date, timezone: str) -> datetime:
    return datetime.combine(day, time(), ZoneInfo(timezone)).astimezone(UTC)


def backoff(first: timedelta, tries: int, longest: timedelta) -> timedelta:
    """The wait after so many failed tries. It doubles each time."""
    return min(first * (1 << min(tries - 1, 12)), max(longest, first))


def wall_time(instant: datetime, timezone: str) -> str:
    return f"{instant.astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M %Z}"
