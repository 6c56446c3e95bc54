"""Reads a source by itself, without the steps around it."""

import pyarrow as pa

from tidemill.connectors.source import Fetch, Quiet
from tidemill.spec.sync_tables import table_definition


class Heard(Quiet):
    def __init__(self):
        self.lines, self.warnings = [], []

    def log(self, text, level="INFO"):
        self.lines.append(text)

    def warn(self, text):
        self.warnings.append(text)


def read_source(mill, connection, options, name="t", **request):
    """The rows as one Arrow table, and the fetch as the source left it."""
    table = table_definition(mill.workspace.connection(connection).kind).model_validate(options)
    batches = []
    fetch = Fetch(name, table, restart=batches.clear, **{"report": Heard()} | request)
    for batch in mill.workspace.connect(connection, "source").fetch(fetch):
        batches.append(pa.table(batch))
    return pa.concat_tables(batches) if batches else pa.table({}), fetch
