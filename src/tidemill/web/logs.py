"""A window on a log, which may have hundreds of thousands of lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from markupsafe import Markup, escape

from tidemill.web.paging import Window, window

LINE = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z) ([A-Z]+) (.*)", re.DOTALL)
COLOUR_CODES = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
# The length of the time that starts a line. It is in UTC, so a search passes over it.
STAMP = 25
LONGEST = 4000


@dataclass
class Line:
    number: int
    at: datetime | None
    level: str
    text: Markup


@dataclass
class LogView:
    lines: list[Line]
    # Of the matching lines, if there is a search.
    window: Window[int]


def view_log(log: str, size: int, search: str = "", start: int | None = None) -> LogView:
    """Its end, unless told where to start."""
    if log and start is None and not search:
        return _tail(log, size)
    lines = log.removesuffix("\n").split("\n") if log else []
    found: Sequence[int] = range(len(lines))
    if sought := search.lower():
        found = [index for index, line in enumerate(lines) if sought in line[STAMP:].lower()]
    shown = window(found, max(len(found) - size, 0) if start is None else start, size)
    return LogView([_line(index + 1, lines[index], search) for index in shown.items], shown)


def _tail(log: str, size: int) -> LogView:
    """Without splitting all that comes before."""
    ends = log.endswith("\n")
    total = log.count("\n") + (not ends)
    shown = window(range(total), max(total - size, 0), size)
    lines = log.rsplit("\n", size + ends)[-len(shown.items) - ends :]
    return LogView([_line(index + 1, line, "") for index, line in zip(shown.items, lines, strict=False)], shown)


def _line(number: int, line: str, search: str) -> Line:
    parts = LINE.fullmatch(line)
    at, level, text = (datetime.fromisoformat(parts[1]), parts[2], parts[3]) if parts else (None, "", line)
    text = COLOUR_CODES.sub("", text)
    if len(text) > LONGEST:
        text = f"{text[:LONGEST]} … (the download has the whole line)"
    pieces = re.split(f"({re.escape(search)})", text, flags=re.IGNORECASE) if search else [text]
    marked = (Markup("<mark>%s</mark>") % piece if index % 2 else escape(piece) for index, piece in enumerate(pieces))
    return Line(number, at, level.replace("WARNING", "WARN"), Markup().join(marked))
