"""SQL from the command line."""

import sys
from itertools import islice
from typing import Annotated

import typer
lazy import pyarrow as pa

from tidemill.cli.app import AsJson, app, enter
from tidemill.cli.output import print_json, print_table, say
lazy from tidemill.actions.sql import Done, SqlSession
lazy from tidemill.cli.waiting import wait_for
lazy from tidemill.store.models import Run
lazy from tidemill.warehouse.arrow import rows
lazy from tidemill.warehouse.json import as_text, json_array

SHOWN_ROWS = 1000


# SQL may start with a comment.
@app.command(context_settings={"ignore_unknown_options": True})
def sql(
    statement: Annotated[str, typer.Argument(metavar="SQL")],
    connection: Annotated[str, typer.Option(metavar="NAME", help="Where it runs.")] = "warehouse",
    as_json: AsJson = False,
) -> None:
    """Query the warehouse, change it, or make and refresh a cache."""
    actor, workspace = enter()
    with SqlSession(actor, workspace, connection) as session:
        result = session.execute(statement)
        if isinstance(result, Run):
            if not wait_for(actor, workspace, [result], quiet=not sys.stderr.isatty()) and sys.stderr.isatty():
                raise typer.Exit(1)
            _print_done(session.wait(result), as_json)
        else:
            print_rows(result, as_json)


def _print_done(done: Done, as_json: bool) -> None:
    if as_json:
        print_json([done])
    elif not sys.stderr.isatty():  # a terminal has seen it go by
        say(done.words)
        for warning in done.warnings:
            say(f"Warning: {warning}", aside=True)


def print_rows(reader: pa.RecordBatchReader, as_json: bool) -> None:

    if as_json:
        sys.stdout.buffer.writelines(json_array(reader))
        return
    found = list(islice((row for batch in reader for row in rows(batch)), SHOWN_ROWS + 1))
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    right = [field.name for field in reader.schema if any(test(field.type) for test in numeric)]
    print_table(reader.schema.names, ([as_text(value) for value in row] for row in found[:SHOWN_ROWS]), right)
    if len(found) > SHOWN_ROWS:
        say(f"These are the first {SHOWN_ROWS:,} rows. --json prints them all.", aside=True, colour="yellow")
