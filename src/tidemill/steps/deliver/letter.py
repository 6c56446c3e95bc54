"""What a report's message says. It is stored beside the file, so that every recipient and retry gets the same."""

import base64
from collections.abc import Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import jinja2
import msgspec

from tidemill.connectors.outboxes import Message
from tidemill.core.clock import wall_time
from tidemill.core.words import counted
from tidemill.spec.deliver import LINK_DAYS

LETTER = "letter.json"
CHART = "chart"


class Excerpt(msgspec.Struct):
    name: str
    columns: list[str]
    # Which of them hold numbers.
    numeric: list[bool]
    cells: list[list[str]]
    rows: int
    more_columns: int = 0

    @property
    def extent(self) -> str:
        rows = counted(self.rows, "row")
        shown = f"The first {len(self.cells)} of {rows}" if self.rows > len(self.cells) else rows
        return shown + (
            f", and {len(self.columns)} of {len(self.columns) + self.more_columns} columns" * bool(self.more_columns)
        )


class Drawing(msgspec.Struct):
    series: list[str]
    colours: list[str]
    # For bars: each label, with each series' value and its share of the longest.
    bars: list[tuple[str, list[tuple[str, float]]]] = []
    # For lines: the picture, and the labels at the ends of its axes.
    png: bytes = b""
    ends: list[str] = []
    note: str = ""


class Letter(msgspec.Struct):
    job: str
    title: str
    message: str
    timezone: str
    # When its oldest input was read, if that is known.
    as_of: datetime | None
    stale: list[str]
    file: str = ""
    size: int = 0
    excerpts: list[Excerpt] = []
    drawing: Drawing | None = None

    link_days: ClassVar[int] = LINK_DAYS

    @classmethod
    def read(cls, folder: Path) -> Letter:
        return msgspec.json.decode((folder / LETTER).read_bytes(), type=cls)

    @property
    def rows(self) -> int:
        return sum(excerpt.rows for excerpt in self.excerpts)

    @property
    def freshness(self) -> str:
        return f"Data as of {wall_time(self.as_of, self.timezone)}" if self.as_of else "The data's age is not known"

    def as_message(self, id: str, attachment: Path | None, link: str | None) -> Message:
        """With either the file or a link to it."""
        facts: dict[str, Any] = {
            "type": "report",
            "job": self.job,
            "title": self.title,
            "message": self.message,
            "as_of": self.as_of,
        }
        facts |= {"stale": self.stale, "rows": self.rows, "file": self.file, "size": self.size, "link": link}
        png = self.drawing.png if self.drawing else b""
        return Message(
            id=id,
            subject=f"{self.title} (stale data)" if self.stale else self.title,
            text=_template("mail.txt").render(letter=self, link=link, grid=_grid),
            html=self.as_html(link, picture=f"cid:{CHART}"),
            images={CHART: png} if png else {},
            data=facts,
            attachment=attachment,
        )

    def as_html(self, link: str | None = None, picture: str | None = None) -> str:
        return _template("mail.html").render(letter=self, link=link, picture=picture or self._picture)

    def as_page(self, tables: Iterable[Any]) -> Iterator[str]:
        """The report itself, when its format is HTML. Each of `tables` is like an excerpt, with every row."""
        return _template("report.html").generate(letter=self, tables=tables)

    @property
    def _picture(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.drawing.png if self.drawing else b'').decode()}"


def for_reading(value: object, text: str | None) -> str:
    """Amounts get separators. Whole numbers do not, as many are ids or years."""
    return f"{value:,f}" if isinstance(value, Decimal) and value.as_tuple().exponent != 0 else text or ""


def _grid(excerpt: Excerpt) -> str:
    lines = [[" ".join(cell.split()) for cell in row] for row in (excerpt.columns, *excerpt.cells)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    places = list(zip(widths, excerpt.numeric, strict=True))
    return "\n".join(
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width) for cell, (width, right) in zip(line, places, strict=True)
        ).rstrip()
        for line in lines
    )


@cache
def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("tidemill.steps.deliver")
    environment = jinja2.Environment(
        loader=loader, autoescape=jinja2.select_autoescape(), trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template(name)
