"""Applies `columns`, `exclude` and `renamed` to what a source sends, before any of it is stored."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing

import pyarrow as pa

from tidemill.connectors.arrow import empty_batch
from tidemill.connectors.source import Batches
from tidemill.core.errors import TidemillError, suggest
from tidemill.spec.sync_tables import SyncTable


def shaped(batches: Batches, table: SyncTable, left_out: set[str]) -> Iterator[pa.RecordBatch]:
    with closing(batches):
        for rows in batches:
            names = rows.schema.names
            left_out.update(name for name in names if not table.wants(name))
            wanted = [index for index, name in enumerate(names) if table.wants(name)]
            rows = rows.select(wanted).rename_columns([table.stored_name(names[index]) for index in wanted])
            if isinstance(rows, pa.RecordBatch):
                yield rows
            else:
                yield from rows.to_batches() or [empty_batch(rows.schema)]


def find_column(name: str, table: SyncTable, columns: Collection[str]) -> str | None:
    """The stored column that an option means, by its old or its new name and in any case."""
    wanted = table.stored_name(name).casefold()
    return next((column for column in columns if column.casefold() == wanted), None)


def require_column(name: str, option: str, table: SyncTable, columns: Collection[str]) -> str:
    if (found := find_column(name, table, columns)) is None:
        raise TidemillError(f"'{option}' names '{name}', but there is no such column. {suggest(name, columns)}")
    return found


def check_names(table: SyncTable, columns: Collection[str]) -> None:
    """A misspelt `exclude` would let a personal column through."""
    stored = [table.stored_name(column) for column in columns]
    options: dict[str, Sequence[str | None]] = {"columns": table.columns, "exclude": table.exclude}
    for option, names in (options | {"cursor": [table.cursor], "day": [table.day]}).items():
        for name in filter(None, names):
            require_column(name, option, table, stored)
