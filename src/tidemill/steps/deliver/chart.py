"""A report's chart. Mail programs drop SVG, so bars are table cells and lines are a picture without words."""

import io
import math

import pyarrow as pa
from PIL import Image, ImageDraw

from tidemill.connectors.arrow import is_number
from tidemill.core.errors import TidemillError
from tidemill.spec.deliver import Chart
from tidemill.steps.deliver.letter import Drawing, for_reading
from tidemill.steps.deliver.sections import Section
from tidemill.warehouse.arrow import values
from tidemill.warehouse.columns import column_named
from tidemill.warehouse.json import as_text, as_texts

COLOURS = ["#2456d3", "#c27c0e", "#14753f", "#7a3ec2"]
MAX_BARS = 20
# Drawn at four times its size and halved, which leaves it smooth on a dense screen.
WIDTH, HEIGHT, SCALE, MARGIN = 520, 180, 4, 6


def draw(chart: Chart, section: Section) -> Drawing | None:
    table = section.first_rows.slice(0, MAX_BARS) if chart.kind == "bar" else section.first_rows
    labels = [text or "" for text in as_texts(table[column_named(table.schema, chart.x, "chart")])]
    columns: list[pa.ChunkedArray] = [table[column_named(table.schema, name, "chart")] for name in chart.y]
    for name, column in zip(chart.y, columns, strict=True):
        if not is_number(column.type):
            raise TidemillError(f"The chart's column '{name}' does not hold numbers. Cast it in the query.")
    series = [[v if v is not None and math.isfinite(v) else None for v in values(column)] for column in columns]
    if not (known := [value for points in series for value in points if value is not None]):
        return None
    note = f"The chart shows the first {len(table):,} of {section.rows:,} rows." if section.rows > len(table) else ""
    drawing = Drawing(chart.y, COLOURS[: len(series)], note=note)
    if chart.kind == "bar":
        longest = max(abs(float(value)) for value in known) or 1
        for label, *row in zip(labels, *series, strict=True):
            drawing.bars.append((label, [(_shown(value), float(value or 0) / longest) for value in row]))
    else:
        low, high = min(0, *known), max(0, *known)
        drawing.png = _lines(series, float(low), float(high))
        drawing.ends = [_shown(high), _shown(low), labels[0], labels[-1]]
    return drawing


def _shown(value: object) -> str:
    return f"{value:,.6g}" if isinstance(value, float) and abs(value) < 1e5 else for_reading(value, as_text(value))


def _lines(series: list[list[float | None]], low: float, high: float) -> bytes:
    image = Image.new("RGB", (WIDTH * SCALE, HEIGHT * SCALE), "white")
    pen = ImageDraw.Draw(image)

    def place(across: float, up: float) -> tuple[float, float]:
        return (MARGIN + across * (WIDTH - 2 * MARGIN)) * SCALE, (HEIGHT - MARGIN - up * (HEIGHT - 2 * MARGIN)) * SCALE

    for quarter in range(5):
        pen.line([place(0, quarter / 4), place(1, quarter / 4)], "#e5e7ec", SCALE)
    for points, colour in zip(series, COLOURS, strict=False):
        before = None
        for number, value in enumerate(points):
            here = (
                None
                if value is None
                else place(number / max(len(points) - 1, 1), (float(value) - low) / (high - low or 1))
            )
            if before and here:  # a missing value leaves a gap
                pen.line([before, here], colour, 2 * SCALE)
            if here:
                pen.circle(here, SCALE * (2.5 if len(points) <= 40 else 1), colour)
            before = here
    image.reduce(2).save(file := io.BytesIO(), "png")
    return file.getvalue()
