"""How commands print. Users' text stays text: it is never read as markup or as a terminal's control codes."""

import re
import sys
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime
from unicodedata import combining, east_asian_width
from zoneinfo import ZoneInfo

import typer
lazy import msgspec

from tidemill.core.durations import format_elapsed

CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
COLOURS = {
    "succeeded": "green",
    "failed": "red",
    "suspended": "red",
    "running": "blue",
    "preparing": "blue",
    "paused": "yellow",
    "held": "yellow",
}


def plain(text: object) -> str:
    return CONTROL.sub("", str(text))


def say(text: str = "", *, aside: bool = False, colour: str | None = None) -> None:
    """An aside goes to standard error, and so stays out of a result that is piped."""
    typer.secho(plain(text), err=aside, fg=colour)


def complain(text: str) -> None:
    say(text, aside=True, colour="red")


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n")
    sys.stdout.flush()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[str] = ()) -> None:
    lines = [[" ".join(plain("" if cell is None else cell).splitlines()) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = []
        for name, text, width in zip(header, line, widths, strict=True):
            gap, colour = " " * (width - _width(text)), COLOURS.get(text) if name in ("Status", "State") else None
            shown = typer.style(text, fg=colour, bold=line is lines[0]) if text else ""
            cells.append(gap + shown if name in right else shown + gap)
        typer.echo("  ".join(cells).rstrip())


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(0 if combining(c) else 1 + (east_asian_width(c) in "WF") for c in text)


def local(instant: datetime | None, timezone: str) -> str:
    return f"{instant.astimezone(ZoneInfo(timezone)):%a %Y-%m-%d %H:%M:%S}" if instant else ""


def elapsed(started: datetime | None, ended: datetime | None) -> str:
    return format_elapsed((ended or datetime.now(UTC)) - started) if started else ""


def count(number: int | None) -> str:
    return "" if number is None else f"{number:,}"


def first_line(text: str | None, limit: int = 100) -> str:
    line = (text or "").partition("\n")[0]
    return line if len(line) <= limit else line[: limit - 1] + "…"
