"""The one way in which steps reach a warehouse, whatever its engine."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

import pyarrow as pa

# By name, as `$name` in the SQL.
Parameters = Mapping[str, object]
# Tables that one statement can select from by name: Arrow batches (read once), or Parquet files.
Data = Mapping[str, pa.RecordBatchReader | pa.Table | Sequence[Path]]


class Table(NamedTuple):
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def sql(self) -> str:
        return f"{quote(self.schema)}.{quote(self.name)}"


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


class Warehouse(Protocol):
    """One session. Closing it, or the death of its process, stops its query and rolls back."""

    # As sqlglot names it.
    dialect: str

    def read(self, sql: str, parameters: Parameters | None = None, *, data: Data | None = None) -> pa.RecordBatchReader:
        """Streams a user's SELECT. It can change nothing."""

    def script(self, sql: str, parameters: Parameters | None = None) -> int | None:
        """Runs a user's statements, atomically where the engine allows. Returns the rows changed."""

    def query(self, sql: str, parameters: Parameters | None = None, *, data: Data | None = None) -> pa.Table:
        """Runs a SELECT that Tidemill wrote, in the open transaction if there is one."""

    def execute(self, sql: str, parameters: Parameters | None = None, *, data: Data | None = None) -> int:
        """Runs a statement that Tidemill wrote. Returns the rows changed."""

    def transaction(self, *tables: Table) -> AbstractContextManager[None]:
        """Waits until no other session is writing these tables, and makes their schemas if need be."""

    def columns(self, table: Table) -> dict[str, str] | None:
        """The engine's type for each column, in order. None if there is no such table."""

    def publish(self, table: Table) -> None:
        """Says, inside the transaction that wrote it, that a table has changed."""

    def interrupt(self) -> None:
        """Stops the running statement. May be called from another thread."""

    def close(self) -> None: ...
