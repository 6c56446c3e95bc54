"""The render step: runs a report's queries and writes its file and its letter, once for all recipients."""

import secrets
import shutil
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import pyarrow as pa

from tidemill.connectors.arrow import is_number
from tidemill.core.errors import TidemillError
from tidemill.home import flush
from tidemill.spec.deliver import FOLDER, RenderStep, Report
from tidemill.steps.context import Context
from tidemill.steps.deliver.formats import write_json, write_tables
from tidemill.steps.deliver.letter import LETTER, Excerpt, Letter, for_reading
from tidemill.steps.deliver.sections import Section, file_name
from tidemill.steps.order import Result
from tidemill.warehouse.arrow import rows
from tidemill.warehouse.json import as_text
from tidemill.warehouse.protocol import Table
lazy from tidemill.steps.deliver.chart import draw
lazy from tidemill.steps.deliver.workbook import write_workbook

SHOWN_ROWS, SHOWN_COLUMNS, SHOWN_LENGTH = 10, 8, 60


def run(step: RenderStep, context: Context) -> Result:
    folder = context.output_folder(FOLDER)
    shutil.rmtree(folder, ignore_errors=True)
    if step.report.only_if and not _holds(step.report, context):
        return Result(skipped="Its condition does not hold")
    try:
        letter = render(step, context, folder)
    except Exception:
        shutil.rmtree(folder, ignore_errors=True)  # half a report is of no use
        raise
    if step.report.skip_empty and not letter.rows:
        shutil.rmtree(folder)
        return Result(rows=0, skipped="There are no rows to send")
    if letter.stale:
        context.warn(f"The data is stale: {'; '.join(letter.stale)}.")
    for path in (*folder.iterdir(), folder):
        flush(path)
    output = {"file": letter.file, "folder": folder.relative_to(context.folder).as_posix(), "id": secrets.token_hex(8)}
    return Result(rows=letter.rows, detail=f"{letter.file} · {letter.freshness}", output=output)


def render(step: RenderStep, context: Context, folder: Path) -> Letter:
    report, order = step.report, context.order
    stale = order.arguments.get("stale", [])
    letter = Letter(order.job, report.title or order.job, report.message, order.timezone, _as_of(step, context), stale)
    letter.file = f"{file_name(order.job)}-{order.slot.astimezone(ZoneInfo(order.timezone)):%Y-%m-%d}.{report.suffix}"
    folder.mkdir(parents=True, exist_ok=True)
    done: list[Section] = []

    def sections() -> Iterator[Section]:
        for name, sql in report.sections.items():
            reader = context.warehouse(report.connection).read(sql, context.parameters)
            done.append(Section(name, reader, lambda rows: context.progress("Writing", rows=rows)))
            yield done[-1]

    _write(report, sections(), folder / letter.file, letter, context)
    letter.size, letter.excerpts = (folder / letter.file).stat().st_size, [_excerpt(section) for section in done]
    if chart := report.chart:
        letter.drawing = draw(chart, next(section for section in done if chart.query in (None, section.name)))
    (folder / LETTER).write_bytes(msgspec.json.encode(letter))
    return letter


def _write(report: Report, sections: Iterable[Section], path: Path, letter: Letter, context: Context) -> None:
    if report.format == "xlsx":
        write_workbook(sections, path, letter.title, context.warn)
    elif report.format == "json":
        write_json(sections, path, by_name=bool(report.queries))
    elif report.format == "html":
        with path.open("w", encoding="utf-8") as file:
            file.writelines(letter.as_page(_whole(section) for section in sections))
    else:
        write_tables(sections, path, report.format or "csv", context.warn)


def _holds(report: Report, context: Context) -> bool:
    for batch in context.warehouse(report.connection).read(report.only_if or "", context.parameters):
        if batch.num_columns != 1 or not pa.types.is_boolean(batch.schema.types[0]):
            raise TidemillError("'only_if' must select one true or false, as in: select count(*) > 0 from late_orders.")
        if batch.column(0).true_count:
            return True
    return False


def _as_of(step: RenderStep, context: Context) -> datetime | None:
    """When its oldest source was read or, where no job leads to it, its oldest table was written."""
    sources = msgspec.convert(context.order.arguments.get("as_of", {}), dict[str, datetime])
    if times := [read for source, read in sources.items() if source != context.order.job]:
        return min(times)
    warehouse = context.warehouse(step.report.connection)
    written = (warehouse.last_written(Table.named(table.rpartition(":")[2])) for table in step.reads)
    return min(filter(None, written), default=None)


def _cells(data: pa.Table | pa.RecordBatch) -> Iterator[list[str]]:
    return ([for_reading(value, as_text(value)) for value in row] for row in rows(data))


def _whole(section: Section) -> dict[str, Any]:
    cells = (row for batch in section for row in _cells(batch))
    numeric = list(map(is_number, section.schema.types))
    return {"name": section.name, "columns": section.schema.names, "numeric": numeric, "cells": cells}


def _excerpt(section: Section) -> Excerpt:
    width = len(section.schema)
    first = section.first_rows.slice(0, SHOWN_ROWS).select(range(min(width, SHOWN_COLUMNS)))
    cells = [[cell[:SHOWN_LENGTH] + "…" * (len(cell) > SHOWN_LENGTH) for cell in row] for row in _cells(first)]
    numeric = list(map(is_number, first.schema.types))
    return Excerpt(section.name, first.schema.names, numeric, cells, section.rows, width - first.num_columns)
