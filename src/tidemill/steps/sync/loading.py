"""What loading an extract into a table takes in every mode. All of it happens in the caller's transaction."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import pyarrow as pa

from tidemill.spec.sync import SyncStep
from tidemill.steps.context import Context
from tidemill.steps.sync.destinations import Destination
from tidemill.steps.sync.dialects import DuckDB, dialect_of
from tidemill.steps.sync.drift import Drift
from tidemill.steps.sync.incoming import Incoming
from tidemill.steps.sync.records import Bookmark, Fetched
from tidemill.steps.sync.shaping import find_column
from tidemill.steps.sync.types import TEXT
from tidemill.warehouse.base import SqlWarehouse
from tidemill.warehouse.protocol import Data, literal, quote


def listed(columns: Iterable[str], alias: str = "") -> list[str]:
    return [f"{alias}.{quote(column)}" if alias else quote(column) for column in columns]


class Load:
    def __init__(
        self,
        step: SyncStep,
        destination: Destination,
        fetched: Fetched,
        files: list[Path],
        bookmark: Bookmark,
        context: Context,
    ) -> None:
        self.step, self.table, self.destination = step, step.table, destination
        self.fetched, self.context = fetched, context
        self.warehouse, self.target = destination.warehouse, destination.table.sql
        self.dialect = dialect_of(self.warehouse)
        self.incoming = Incoming(self.dialect, files)
        self._exists = self.warehouse.columns(destination.table) or {}
        self.stored = {} if bookmark.rebuild else self._exists
        self.layout = Drift(step, destination, self.incoming, bookmark, context).plan(self.stored)
        self.types = self.layout.types
        self.redefined = not bookmark.suits(step.table)

    @property
    def rows(self) -> str:
        """The extract in the table's types. A statement that uses it takes `incoming.data`."""
        return self.incoming.select(self.types)

    def create(self, rows: str) -> int:
        """Makes the table from these rows of the extract, in the place of any that is there."""
        if self._exists and not self.dialect.columnar:
            return self._swap(rows, self.incoming.data)
        create = "create or replace" if self._exists else "create"
        random = {column for column in self.incoming.random if self.types.get(column) == TEXT}
        if random and isinstance(self.dialect, DuckDB):
            # DuckDB would take longer over one such column than over several others.
            columns = ", ".join(
                f"{quote(column)} {self.dialect.name(kind)}{' using compression uncompressed' * (column in random)}"
                for column, kind in self.types.items()
            )
            self.warehouse.execute(f"{create} table {self.target} ({columns})")
            return self.insert(f"({rows})", self.incoming.data)
        return self.warehouse.execute(f"{create} table {self.target} as {rows}", data=self.incoming.data)

    def _swap(self, rows: str, data: Data | None = None) -> int:
        warehouse = cast(SqlWarehouse, self.warehouse)
        with warehouse.put_table(self.destination.table, rows, "table", (), data) as (aside, count):
            # The comment would mark it as a cache.
            warehouse.execute(f"comment on table {aside.sql} is null")
        return count

    def alter(self, dropped: Sequence[str] = ()) -> None:
        layout, name, table = self.layout, self.dialect.name, self.destination.table
        changes = [f"add column {quote(column)} {name(self.types[column])}" for column in layout.added]
        if (layout.retyped or dropped) and self.dialect.is_pinned(self.warehouse, table):
            kept = [column for column in self.stored if column not in dropped]
            values = ", ".join(f"{layout.retyped.get(column, quote(column))} as {quote(column)}" for column in kept)
            self._swap(f"select {values} from {self.target}")
        else:
            changes += [f"drop column {quote(column)}" for column in dropped]
            changes += [
                f"alter column {quote(column)} type {name(self.types[column])} using {value}"
                for column, value in layout.retyped.items()
            ]
        for change in changes:
            self.warehouse.execute(f"alter table {self.target} {change}")

    def insert(self, rows: str, data: Data | None = None) -> int:
        columns = ", ".join(listed(self.types))
        sql = f"insert into {self.target} ({columns}) select {columns} from {rows} as s"
        return self.warehouse.execute(sql, data=data)

    @contextmanager
    def temporary(self, name: str, rows: str, data: Data | None = None) -> Iterator[int]:
        """Yields the number of its rows. After an error, the rollback drops it."""
        count = self.warehouse.execute(f"create temporary table {name} as {rows}", data=data)
        if not self.dialect.columnar:
            self.warehouse.execute(f"analyze {name}")
        yield count
        self.warehouse.execute(f"drop table {name}")

    def count(self, rows: str, data: Data | None = None) -> int:
        return int(self.warehouse.query(f"select count(*) from {rows}", data=data)[0][0].as_py())

    def column(self, name: str | None) -> str | None:
        return find_column(name, self.table, self.types) if name else None

    def same(self, columns: Iterable[str]) -> str:
        """SQL that holds if the rows `s` and `t` agree in these columns."""
        ours, theirs = (self.dialect.identity(listed(columns, alias)) for alias in "st")
        return f"{ours} {self.dialect.same} {theirs}"

    @property
    def could_be_equal(self) -> str:
        """SQL that spares most stored rows the comparison: an equal row has an equal cursor."""
        cursor, low = self.column(self.table.cursor), self.fetched.low
        if not cursor or not low or self.table.enrich or cursor in self.layout.added:
            return "true"
        if self.types[cursor] == TEXT or pa.types.is_floating(self.types[cursor]):
            return "true"
        return f"{quote(cursor)} >= {literal(low.text)}"
