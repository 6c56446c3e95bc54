"""Reads SQLite tables and queries.

Any SQLite column can hold any value, and the Arrow driver settles a type on the first rows. So rows come through
the standard library, and a column takes its declared type only if every value fits.
"""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from tidemill.connectors.database import Column, Comparison, DatabaseSource, Selection, batches_of
from tidemill.connectors.source import Batches, Cursor, Fetch
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import TidemillError, Unreachable
from tidemill.spec.connections.databases import Sqlite
from tidemill.spec.reading import MAX_DIGITS
from tidemill.spec.sync_tables import DatabaseTable
from tidemill.warehouse.protocol import quote

BUSY_SECONDS = 10
# What a column may be read as, by the name under which the choice is kept.
TYPES = {
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "double": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "zoned timestamp": pa.timestamp("us", "UTC"),
    "text": pa.string(),
    "bytes": pa.binary(),
}
HOLDS: dict[str, set[type]] = {"integer": {int}, "double": {int, float}, "bytes": {bytes, str}}
# For a word in the declared type, what to try before the types that SQLite itself stores.
DECLARED = {
    "BOOL": ["boolean"],
    "DATETIME|TIMESTAMP": ["timestamp", "zoned timestamp"],
    "DATE": ["date", "timestamp", "zoned timestamp"],
    "INT": ["integer"],
    "CHAR|CLOB|TEXT": ["text"],
    "BLOB": ["bytes"],
    "REAL|FLOA|DOUB": ["double"],
    r"(DECIMAL|NUMERIC)\s*\(": ["decimal"],
}


class SqliteSource(DatabaseSource):
    label = "SQLite"
    version_sql = "select sqlite_version()"

    def __init__(self, name: str, definition: Sqlite, workspace: Workspace) -> None:
        self.name = name
        self._written = definition.path
        self._path = (workspace.home.project / Path(definition.path).expanduser()).absolute()

    @cached_property
    def _session(self) -> sqlite3.Connection:
        if not self._path.is_file():
            raise TidemillError(f"'{self.name}' has no file at {self._written}. Check its path.")
        session = sqlite3.connect(
            f"{self._path.as_uri()}?mode=ro",
            timeout=BUSY_SECONDS,
            uri=True,
            isolation_level=None,
            check_same_thread=False,
        )
        session.execute("begin")
        return session

    def tables(self) -> list[str]:
        sql = "select name from sqlite_master where type in ('table', 'view') and name not glob 'sqlite_*' order by 1"
        with self._errors():
            return [name for (name,) in self._rows(sql)]

    def close(self) -> None:
        if "_session" in vars(self):
            self._session.close()

    def _describe_table(self, name: str) -> tuple[str, list[Column]] | None:
        found = self._rows(f"select name, type, pk from pragma_table_xinfo({self._literal(name)}) where hidden != 1")
        return (quote(name), [Column(n, declared, primary=bool(pk)) for n, declared, pk in found]) if found else None

    def _describe_query(self, relation: str) -> list[Column]:
        # Only a view tells the declared types of a query's columns.
        self._session.execute("drop view if exists temp.tidemill_query")
        self._session.execute(f"create temp view tidemill_query as select * from {relation}")
        return [Column(*row) for row in self._rows("select name, type from pragma_table_info('tidemill_query')")]

    def _read(self, selection: Selection, fetch: Fetch[DatabaseTable]) -> Batches:
        chosen = fetch.choices
        if fetch.whole:
            chosen.clear()
        sql = selection.sql(quote(column.name) for column in selection.columns)
        while True:
            with closing(self._session.execute(sql)) as cursor:
                for index, columns in enumerate(batches_of(cursor)):
                    before = dict(chosen)
                    pairs = zip(selection.columns, columns, strict=True)
                    batch = pa.record_batch({c.name: _column(c, values, fetch) for c, values in pairs})
                    if index and not before.items() <= chosen.items():
                        break
                    yield batch
                else:
                    return
            fetch.restart()

    def _compare(self, column: Column, comparison: Comparison, value: Cursor) -> str:
        name = quote(column.name)
        if not re.match(r"\d{4}-\d\d-\d\d", text := str(value)) or text.startswith("0001"):
            return super()._compare(column, comparison, value)
        # Times are text, spelled with T or a space and perhaps a zone. The plain comparison can use an index.
        exact = f"coalesce(julianday({name}) {comparison} julianday({self._literal(text)}), true)"
        eve = date.fromisoformat(text[:10]) - timedelta(days=1)
        return f"({name} >= '{eve}' and {exact})" if comparison == ">=" else exact

    def _cursor_column(self, name: str, fetch: Fetch[DatabaseTable]) -> Column:
        # Only its values tell whether it has a zone.
        column = self._column(name)
        return replace(column, kind="zoned") if fetch.choices.get(column.name) == "zoned timestamp" else column

    def _compare_day(self, column: Column, comparison: Comparison, day: date, zone: ZoneInfo) -> str:
        # With room for any zone in the text: the step drops the rows of other days.
        return f"{quote(column.name)} {comparison} '{day + timedelta(days=-2 if comparison == '>=' else 2)}'"

    def _rows(self, sql: str) -> Sequence[Sequence[Any]]:
        return self._session.execute(sql).fetchall()

    def _cancel(self) -> None:
        if "_session" in vars(self):
            self._session.interrupt()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            # The library goes on to quote a value that it cannot decode.
            cause = str(error).partition(" with text ")[0]
            if "locked" in cause:
                raise Unreachable(f"'{self.name}' is locked by another program. Try again when it is done.") from None
            raise TidemillError(f"'{self.name}' cannot be read: {cause}. Check the file, table or query.") from None


def _column(column: Column, values: Sequence[Any], fetch: Fetch[DatabaseTable]) -> pa.Array:
    declared = next((names for words, names in DECLARED.items() if re.search(words, column.type.upper())), [])
    stored = {type(value) for value in values} - {type(None)}
    if not stored and len(declared) != 1:
        return pa.nulls(len(values))
    candidates = list(dict.fromkeys([*declared, "integer", "double", "text", "bytes"]))
    earlier = fetch.choices.get(column.name)
    for name in candidates[candidates.index(earlier) if earlier in candidates else 0 :]:
        try:
            array = _convert(values, stored, name, column.type)
        except ValueError, TypeError, OverflowError:
            continue
        fetch.choices[column.name] = name
        if name == "text" != earlier and declared != ["text"] and (declared or earlier or stored != {str}):
            fetch.report.warn(f"{fetch.name}.{column.name}: Its values are of several kinds, so it loads as text.")
        return array
    raise TidemillError(f"The column '{column.name}' holds both bytes and other values. Cast it in a 'query'.")


def _convert(values: Sequence[Any], stored: set[type], name: str, declared: str) -> pa.Array:
    """Raises unless every value arrives exactly."""
    if name == "text" and bytes not in stored:
        return pa.array(values if stored <= {str} else [v if v is None else str(v) for v in values], pa.string())
    if name == "decimal" and stored <= {int, float}:
        precision, scale = [*map(int, re.findall(r"\d+", declared)), 0, 0][:2]
        text = _convert(values, stored, "text", declared)
        return text.cast(pa.decimal128(min(max(precision, 18), MAX_DIGITS), scale))
    if name == "boolean" and set(values) <= {0, 1, None}:
        return pa.array([v if v is None else bool(v) for v in values], pa.bool_())
    if name in ("date", "timestamp", "zoned timestamp") and stored <= {str}:
        return pa.array(values, pa.string()).cast(TYPES[name])
    if stored <= HOLDS.get(name, set()):
        return pa.array(values, TYPES[name])
    raise ValueError(name)
