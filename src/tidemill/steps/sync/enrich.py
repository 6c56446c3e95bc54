"""Enrich: runs a user's SELECT over the extract, in the warehouse but unable to change it."""

import msgspec
import pyarrow as pa

from tidemill.core.words import counted
from tidemill.spec.sync import EXTRACT, EnrichStep
from tidemill.steps.context import Context
from tidemill.steps.order import Result
from tidemill.steps.sync.days import days_of
from tidemill.steps.sync.extracts import ExtractWriter, open_extract
from tidemill.steps.sync.fetch import table_folder
from tidemill.steps.sync.records import Fetched
from tidemill.steps.sync.results import typed_batches
from tidemill.steps.sync.shaping import require_column


def run(step: EnrichStep, context: Context) -> Result:
    table = step.table
    assert table.enrich is not None
    fetched = msgspec.convert(context.order.inputs[f"{step.name}.fetch"], Fetched)
    if not (files := context.files(fetched.files)):
        return Result(skipped="Nothing was fetched")
    open_extract(files[0]).close()
    schema, batches = typed_batches(context.warehouse().read(table.enrich, context.parameters, data={EXTRACT: files}))
    day = require_column(table.day, "day", table, schema.names) if table.day else None
    with ExtractWriter(table_folder(step, context), f"{step.name}.enriched", context.warn) as writer:
        writer.add(pa.record_batch([pa.nulls(0, field.type) for field in schema], names=schema.names))
        for batch in batches:
            writer.add(batch, days_of(batch[day], day, context.order.timezone) if day else None)
            context.progress(rows=writer.rows)
        enriched = writer.finish()
    context.log(f"Made {counted(writer.rows, 'row')} from {fetched.rows:,}.")
    output = {
        "rows": writer.rows,
        "files": [path.relative_to(context.folder).as_posix() for path in enriched.values()],
        "days": [str(day) for day in enriched if day],
    }
    return Result(rows=writer.rows, detail=counted(len(schema), "column"), output=output)
