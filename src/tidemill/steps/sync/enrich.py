"""Enrich: runs a user's SELECT over the extract, in the warehouse but unable to change it."""

import msgspec

from tidemill.connectors.arrow import empty_batch
from tidemill.core.words import counted
from tidemill.spec.sync import EXTRACT, EnrichStep
from tidemill.steps.context import Context
from tidemill.steps.order import Result
from tidemill.steps.sync.days import days_of
from tidemill.steps.sync.extracts import open_extract, table_folder
from tidemill.steps.sync.records import Fetched
from tidemill.steps.sync.results import typed_batches
from tidemill.steps.sync.shaping import require_column
from tidemill.steps.sync.writing import ExtractWriter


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
        writer.add(empty_batch(schema))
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
