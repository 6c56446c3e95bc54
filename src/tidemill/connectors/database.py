"""What all database sources share: choosing the rows and columns of a table or query."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

from tidemill.connectors.source import MODULUS, Batches, Cursor, Fetch
from tidemill.core.errors import TidemillError, suggest
from tidemill.core.words import counted
from tidemill.spec.sync_tables import DatabaseTable
from tidemill.warehouse.protocol import literal, quote

Kind = Literal["date", "zoneless", "zoned", "text", "other"]
Comparison = Literal[">=", "<=", "<"]
BATCH_BYTES = 8 << 20


@dataclass(frozen=True)
class Column:
    name: str
    # As the database calls it.
    type: str
    kind: Kind = "other"
    primary: bool = False


@dataclass(frozen=True)
class Selection:
    columns: Sequence[Column]
    # From FROM to WHERE, without ORDER BY or LIMIT.
    rows: str
    limit: int | None = None

    def sql(self, expressions: Iterable[str]) -> str:
        return f"select {', '.join(expressions)} {self.rows}" + (f" limit {self.limit}" if self.limit else "")


class DatabaseSource:
    """All that one instance reads comes from one read-only snapshot."""

    label: str
    name: str
    version_sql: str

    def test(self) -> str:
        with self._errors():
            return f"{self.label} {self._rows(self.version_sql)[0][0]} · {counted(len(self.tables()), 'table')}"

    def columns(self, name: str, table: DatabaseTable) -> dict[str, str]:
        with self._errors():
            return {column.name: column.type for column in self._find(name, table)[1]}

    def fetch(self, fetch: Fetch[DatabaseTable]) -> Batches:
        table = fetch.table
        with self._errors(), fetch.report.on_stop(self._cancel):
            self._relation, found = self._find(fetch.name, table)
            self._columns = {table.stored_name(c.name): c for c in found} | {c.name: c for c in found}
            fetch.left_out = {column.name for column in found if not table.wants(column.name)}
            primary = {column for column in found if column.primary}
            made_later = table.enrich and table.on_delete == "keep"
            key = set() if made_later else {self._column(name) for name in table.key}
            fetch.unique = bool(primary) and primary <= key
            fetch.narrowed = True
            wanted = [column for column in found if table.wants(column.name)]
            for name in table.columns:
                self._column(name)
            if not wanted:
                raise TidemillError("Every column is excluded. Leave at least one.")
            rows = f"from {self._relation} where {' and '.join(self._conditions(fetch)) or '1 = 1'}"
            with closing(self._read(Selection(wanted, rows, fetch.limit), fetch)) as batches:
                yield from batches

    def census(self, fetch: Fetch[DatabaseTable], summed: Sequence[str]) -> list[int]:
        totals = ["count(*)", *(f"sum({self._quote(self._column(name).name)} % {MODULUS})" for name in summed)]
        with self._errors(), fetch.report.on_stop(self._cancel):
            return [int(total or 0) for total in self._rows(f"select {', '.join(totals)} from {self._relation}")[0]]

    def keys(self, fetch: Fetch[DatabaseTable]) -> Batches:
        selection = Selection([self._column(name) for name in fetch.table.key], f"from {self._relation}")
        with self._errors(), fetch.report.on_stop(self._cancel):
            yield from self._read(selection, fetch)

    def _find(self, name: str, table: DatabaseTable) -> tuple[str, list[Column]]:
        if table.query:
            # The line break ends a closing comment.
            relation = f"({table.query.strip().rstrip(';')}\n) as q"
            return relation, self._describe_query(relation)
        wanted = table.table or name
        if found := self._describe_table(wanted):
            return found
        # Some databases fold names, and users type them as they would there.
        known = self.tables()
        alike = [other for other in known if other.casefold() == wanted.casefold()]
        if len(alike) == 1 and (found := self._describe_table(alike[0])):
            return found
        raise TidemillError(f"'{self.name}' has no table '{wanted}' that this user may read. {suggest(wanted, known)}")

    def _column(self, name: str) -> Column:
        alike = [column for other, column in self._columns.items() if other.casefold() == name.casefold()]
        if not alike:
            raise TidemillError(f"The table in '{self.name}' has no column '{name}'. {suggest(name, self._columns)}")
        return self._columns.get(name, alike[0])

    def _conditions(self, fetch: Fetch[DatabaseTable]) -> Iterable[str]:
        table, zone = fetch.table, ZoneInfo(fetch.timezone)
        if table.cursor:
            column = self._cursor_column(table.cursor, fetch)
            if fetch.since is not None:
                # A row without a cursor could have changed at any time.
                later = self._compare(column, ">=", _fit(fetch.since, column, zone))
                yield f"({later} or {self._quote(column.name)} is null)" if fetch.until is None else later
            if fetch.until is not None:
                yield self._compare(column, "<=", _fit(fetch.until, column, zone, "~"))
        if table.day:
            column = self._column(table.day)
            if first := fetch.days.first:
                yield self._compare_day(column, ">=", first, zone)
            if last := fetch.days.last:
                yield self._compare_day(column, "<", last + timedelta(days=1), zone)

    def _cursor_column(self, name: str, fetch: Fetch[DatabaseTable]) -> Column:
        return self._column(name)

    def _compare_day(self, column: Column, comparison: Comparison, day: date, zone: ZoneInfo) -> str:
        return self._compare(column, comparison, datetime.combine(day, time(), zone) if column.kind == "zoned" else day)

    def _compare(self, column: Column, comparison: Comparison, value: Cursor) -> str:
        written = self._literal(str(value)) if isinstance(value, str | date) else str(value)
        return f"{self._quote(column.name)} {comparison} {written}"

    def _quote(self, identifier: str) -> str:
        return quote(identifier)

    def _literal(self, text: str) -> str:
        return literal(text)

    def tables(self) -> list[str]:
        raise NotImplementedError

    def _describe_table(self, name: str) -> tuple[str, list[Column]] | None:
        """The table's name in SQL, and its columns."""
        raise NotImplementedError

    def _describe_query(self, relation: str) -> list[Column]:
        raise NotImplementedError

    def _rows(self, sql: str) -> Sequence[Sequence[Any]]:
        raise NotImplementedError

    def _read(self, selection: Selection, fetch: Fetch[DatabaseTable]) -> Batches:
        raise NotImplementedError

    def _errors(self) -> AbstractContextManager[None]:
        """Puts the driver's errors in plain words."""
        raise NotImplementedError

    def _cancel(self) -> None:
        raise NotImplementedError


def _fit(value: Cursor, column: Column, zone: ZoneInfo, end: str = "") -> Cursor:
    """A backfill's instant, in the terms of a column that has no zone."""
    if not isinstance(value, datetime) or column.kind == "zoned":
        return value
    local = value.astimezone(zone).replace(tzinfo=None) if value.tzinfo else value
    if column.kind == "text":
        # By whole days, since the text may spell its times in any way.
        return f"{local.date()}{end}"
    return local.date() if column.kind == "date" else local


def batches_of(cursor: Any) -> Iterator[list[Sequence[Any]]]:
    """A DB-API cursor's rows as lists of columns. The first list comes even if there are no rows."""
    rows = cursor.fetchmany(100)
    yield list(zip(*rows, strict=True)) or [()] * len(cursor.description)
    while rows:
        # Fewer rows at a time when they are wide.
        width = max(sum(map(sys.getsizeof, row)) for row in rows[:: len(rows) // 20 + 1])
        if rows := cursor.fetchmany(BATCH_BYTES // width + 1):
            yield list(zip(*rows, strict=True))
