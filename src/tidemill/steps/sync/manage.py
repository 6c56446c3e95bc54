"""What people do with a sync outside its runs. `step` is any of the table's steps, such as `orders.fetch`."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import msgspec
import pyarrow as pa

from tidemill.connectors.scratch import scratch_folder
from tidemill.connectors.source import Fetch, Quiet, Source
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import BadInput, Conflict
from tidemill.spec.sync import SyncStep
from tidemill.spec.sync_tables import table_definition
from tidemill.steps.sync.destinations import Destination, destinations
from tidemill.steps.sync.extracts import read_page
from tidemill.steps.sync.position import Position
from tidemill.steps.sync.records import Bookmark
from tidemill.steps.sync.shaping import check_names, shaped
from tidemill.steps.sync.writing import ExtractWriter


def view_cursor(workspace: Workspace, step: SyncStep) -> list[Position]:
    column = step.table.cursor or step.table.day
    with _destinations(workspace, step) as found:
        bookmarks = {destination.name or None: destination.bookmark() for destination in found}
    return [
        Position(step.name, name, column, mark.cursor.text if mark.cursor else None, mark.run, mark.at, mark.choices)
        for name, mark in bookmarks.items()
    ]


def set_cursor(workspace: Workspace, step: SyncStep, value: str) -> None:
    """The next fetch starts from this value. A load that is under way fails rather than undo it."""
    if not (step.table.cursor or step.table.day):
        raise BadInput(f"{step.name} has no cursor. Give the table a 'cursor', or the mode by_day.")
    with _destinations(workspace, step) as found:
        known = next(filter(None, (destination.bookmark().cursor for destination in found)), None)
        if known is None:
            raise Conflict(f"{step.name} has no saved cursor yet. Run the sync once, then set it.")
        cursor = known.retyped(value)
        for destination in found:
            destination.stored()  # makes the table of bookmarks
            with destination.transaction() as stored:
                destination.save(msgspec.structs.replace(stored, load=uuid.uuid4().hex, run=None, cursor=cursor))


def reset_cursor(workspace: Workspace, step: SyncStep, *, rebuild: bool = False) -> None:
    """The next fetch reads everything. With `rebuild`, its rows and types then replace the table's."""
    with _destinations(workspace, step) as found:
        for destination in found:
            destination.stored()  # makes the table of bookmarks
            with destination.transaction() as stored:
                load = uuid.uuid4().hex
                destination.save(
                    Bookmark(load=load, rebuild=rebuild, delivered=stored.delivered, unexported=stored.unexported)
                )


def preview(
    workspace: Workspace, source: str, name: str, options: dict[str, Any] | None = None, limit: int = 100
) -> pa.Table:
    """The first rows that a table with these options would fetch."""
    table = table_definition(workspace.connection(source).kind).model_validate(options)
    connector: Source = workspace.connect(source, "source")
    with (
        closing(connector),
        scratch_folder(workspace.home) as folder,
        ExtractWriter(folder, "preview", Quiet().warn) as writer,
    ):
        fetch = Fetch(name, table, timezone=workspace.timezone, limit=limit, restart=writer.restart)
        with closing(connector.fetch(fetch)) as batches:
            for batch in shaped(batches, table, fetch.left_out):
                writer.add(batch.slice(0, limit))
                if writer.rows >= limit:
                    break
        if not writer.types:
            return pa.table({})
        check_names(table, [*writer.types, *fetch.left_out])
        return read_page(writer.finish()[None], 0, limit)


@contextmanager
def _destinations(workspace: Workspace, step: SyncStep) -> Iterator[list[Destination]]:
    with ExitStack() as sessions:
        yield destinations(step, workspace, lambda name: sessions.enter_context(closing(workspace.warehouse(name))))
