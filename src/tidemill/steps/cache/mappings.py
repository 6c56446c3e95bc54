"""Reads a mapping on a database that is only a source."""

import tempfile
from contextlib import closing
from pathlib import Path

from tidemill.connectors.source import Fetch
from tidemill.spec.cache import CacheStep
from tidemill.spec.sync_tables import DatabaseTable
from tidemill.steps.context import Context
from tidemill.steps.sync.shaping import shaped
from tidemill.steps.sync.writing import ExtractWriter


def fetched(step: CacheStep, context: Context) -> list[Path]:
    """All of a mapping's rows, typed as a sync would type them. The files last as long as the attempt."""
    folder = Path(context.resources.enter_context(tempfile.TemporaryDirectory(dir=context.folder)))
    with (
        closing(context.workspace.connect(step.connection, "source")) as source,
        ExtractWriter(folder, "rows", context.warn) as writer,
    ):
        table = DatabaseTable(query=step.sql)
        fetch = Fetch(step.model, table, context, context.order.timezone, context.order.slot, restart=writer.restart)
        for batch in shaped(source.fetch(fetch), table, fetch.left_out):
            writer.add(batch)
        return list(writer.finish().values())
