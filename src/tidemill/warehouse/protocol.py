"""The one way in which steps reach a warehouse, whatever its engine."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple, Protocol

import pyarrow as pa

from tidemill.core.errors import TidemillError

# By name, as `$name` in the SQL.
Parameters = Mapping[str, object]
# Tables that one statement can select from by name: Arrow batches (read once), or Parquet files.
Data = Mapping[str, pa.RecordBatchReader | pa.Table | Sequence[Path]]
# In the metadata of each field that `read` gives: the engine's name for the type.
TYPE = b"tidemill.type"
READS_ONLY = "Only a single SELECT can run here, and it may change nothing."
CANCELLED = "The statement was cancelled."
TOO_SLOW = "The query passed its time limit. Narrow it, or make it a cached model."


class Table(NamedTuple):
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    @classmethod
    def named(cls, name: str) -> Table:
        schema, _, table = name.partition(".")
        return cls(schema, table)

    @property
    def sql(self) -> str:
        return f"{quote(self.schema)}.{quote(self.name)}"


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def literal(text: str | None) -> str:
    return "null" if text is None else "'" + text.replace("'", "''") + "'"


class Spelling(NamedTuple):
    """How an engine writes what Tidemill puts around users' SQL. The defaults are DuckDB's and PostgreSQL's."""

    quote: Callable[[str], str] = quote
    literal: Callable[[str | None], str] = literal
    text: str = "text"
    instant: str = "timestamptz"
    # After a name in a WITH clause, so that its query is planned as a view would be.
    inline: str = "as not materialized"

    def table(self, table: Table) -> str:
        return ".".join(map(self.quote, filter(None, table)))


class Busy(TidemillError):
    """Another session is writing the table."""


class SqlError(TidemillError):
    """The engine's own message, and the line that it points at."""

    def __init__(self, problem: str, line: int | None = None, sql: str = "", source: str = "") -> None:
        self.problem, self.line = problem, line
        lines = sql.split("\n")
        shown = f": {lines[line - 1].strip()[:200]}" if line and line <= len(lines) else ""
        place = " of ".join(filter(None, [f"line {line}" if line else "", source]))
        super().__init__(f"{problem}\n{'At' if line else 'In'} {place}{shown}" if place else problem)

    @property
    def cancelled(self) -> bool:
        return self.problem == CANCELLED

    @property
    def about_missing_table(self) -> bool:
        missing = r"(Table with name|relation|[Ss]chema) .* does not exist|TABLE_OR_VIEW_NOT_FOUND"
        return re.search(missing, self.problem) is not None

    @classmethod
    def parse(cls, message: str, sql: str) -> SqlError:
        """DuckDB and PostgreSQL both quote the place as `LINE 3: …`, above a pointer."""
        message = re.sub(r"\n+Candidate bindings:[: ]*(.*)", r"\nThe nearest columns: \1", message)
        if not (found := re.search(r"\n+LINE (\d+):.*\n *\^+", message)):
            return cls(message.strip())
        return cls((message[: found.start()] + message[found.end() :]).strip(), int(found[1]), sql)


class Warehouse(Protocol):
    """One session. Closing it, or the death of its process, stops its query and rolls back."""

    # As sqlglot names it.
    dialect: str
    spelling: Spelling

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

    def tables(self) -> list[str]:
        """Each as `schema.name`, with the views."""

    def publish(self, table: Table) -> None:
        """Says, inside the transaction that wrote it, that a table has changed."""

    def last_written(self, table: Table) -> datetime | None:
        """When a sync, a cache or a script last changed the table. None if none has."""

    def limit_reads(self, time: timedelta) -> None:
        """From now on, a `read` that takes longer fails."""

    def interrupt(self) -> None:
        """Stops the running statement. May be called from another thread."""

    def close(self) -> None: ...
