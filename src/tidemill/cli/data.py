"""Commands that read the data."""

import sys
from itertools import islice
from typing import Annotated

import typer

from tidemill.cli.app import AsJson, app, enter
from tidemill.cli.output import print_table, say

SHOWN_ROWS = 1000


@app.command()
def sql(statement: Annotated[str, typer.Argument(metavar="SQL")], as_json: AsJson = False) -> None:
    """Query the warehouse."""
    actor, workspace = enter()
    import pyarrow as pa

    from tidemill.actions.sql import read_sql
    from tidemill.warehouse.arrow import rows
    from tidemill.warehouse.json import as_text, json_array

    with read_sql(actor, workspace, statement) as reader:
        if as_json:
            sys.stdout.buffer.writelines(json_array(reader))
            return
        found = list(islice((row for batch in reader for row in rows(batch)), SHOWN_ROWS + 1))
        numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        right = [field.name for field in reader.schema if any(test(field.type) for test in numeric)]
    print_table(reader.schema.names, ([as_text(value) for value in row] for row in found[:SHOWN_ROWS]), right)
    if len(found) > SHOWN_ROWS:
        say(f"These are the first {SHOWN_ROWS:,} rows. --json prints them all.", aside=True, colour="yellow")
