"""Reads a mapping on a database that is only a source."""

import tempfile
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from tidemill.connectors.source import Fetch
from tidemill.spec.cache import CacheStep
from tidemill.spec.sync import DatabaseTable
from tidemill.steps.context import Context
from tidemill.steps.sync.extracts import ExtractWriter


def fetched(step: CacheStep, context: Context) -> list[Path]:
    """All of a mapping's rows, typed as a sync would type them. The files last as long as the attempt."""
    folder = Path(context.resources.enter_context(tempfile.TemporaryDirectory(dir=context.folder)))
    with (
        closing(context.workspace.connect(step.connection, "source")) as source,
        ExtractWriter(folder, "rows", context.warn) as writer,
    ):
        table = DatabaseTable(query=step.sql)
        fetch = Fetch(step.model, table, context, context.order.timezone, context.order.slot, restart=writer.restart)
        for rows in source.fetch(fetch):
            for batch in rows.to_batches() or [_empty(rows.schema)] if isinstance(rows, pa.Table) else [rows]:
                writer.add(batch)
        return list(writer.finish().values())


def _empty(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist([], schema)
