"""Durations as users write and read them."""

import re
from datetime import timedelta

from tidemill.core.errors import BadInput

UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
LONGEST = timedelta(days=36500)
PART = r"(\d{1,12}(?:\.\d+)?) ?([dhms]) ?"


def parse_duration(text: str) -> timedelta:
    lowered = text.strip().lower()
    if not re.fullmatch(f"(?:{PART})+", lowered):
        raise BadInput(f"'{text}' is not a duration. Write a number and a unit, such as 30s, 15m, 2h or 3d.")
    seconds = sum(float(number) * UNITS[unit] for number, unit in re.findall(PART, lowered))
    if seconds > LONGEST.total_seconds():
        raise BadInput(f"'{text}' is too long. The limit is {format_duration(LONGEST)}.")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    """The exact duration in its largest whole unit, as `parse_duration` reads it."""
    seconds = duration.total_seconds()
    for unit, size in UNITS.items():
        if seconds and seconds % size == 0:
            return f"{int(seconds // size)}{unit}"
    return f"{seconds:.6f}".rstrip("0").rstrip(".") + "s"


def format_elapsed(duration: timedelta) -> str:
    """A measured time, rounded for reading: 12 ms, 4.2s, 7m 08s, 1h 25m."""
    seconds = max(duration.total_seconds(), 0)
    if seconds < 1:
        return f"{int(seconds * 1000)} ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 48 * 60:
        return f"{minutes // 1440}d {minutes // 60 % 24}h"
    return f"{minutes}m {rest:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"
