"""Reads PostgreSQL tables and queries through binary COPY."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import cached_property
from typing import Any

import pyarrow as pa
from adbc_driver_manager import Error
from adbc_driver_manager.dbapi import Connection
from adbc_driver_postgresql import StatementOptions

from tidemill.connectors.arrow import empty_batch
from tidemill.connectors.database import BATCH_BYTES, Column, Comparison, DatabaseSource, Selection
from tidemill.connectors.exact import Notes, report_notes
from tidemill.connectors.postgres.columns import KINDS, bare, is_list, reading
from tidemill.connectors.postgres.server import POSSIBLE, connect, explain
from tidemill.connectors.source import Batches, Cursor, Fetch
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import TidemillError
from tidemill.spec.connections.databases import Postgres
from tidemill.spec.sync_tables import DatabaseTable
from tidemill.warehouse.protocol import quote

# Asked before the snapshot is taken, so that no transaction ends unseen between the two.
SETTLED = """
    select least(now(), min(xact_start)) from pg_stat_get_activity(null)
    where datid = (select oid from pg_database where datname = current_database())
      and backend_type = 'client backend'"""
SETTINGS = f"""
    select set_config(name, value, true) from (values
        ('client_connection_check_interval', '1s'), ('standard_conforming_strings', 'on'),
        ('client_encoding', 'UTF8'), ('extra_float_digits', '3'), ('intervalstyle', 'postgres'), ('jit', 'off'),
        ('idle_in_transaction_session_timeout', '0')
    ) as settings (name, value) where {POSSIBLE}"""
COLUMNS = """
    select a.attname::text,
        case when t.typtype = 'd' then format_type(t.typbasetype, t.typtypmod) else format_type(t.oid, a.atttypmod) end,
        not c.relhassubclass and exists (
            select from pg_index i where i.indrelid = c.oid and i.indisprimary and a.attnum = any(i.indkey))
    from pg_class c join pg_attribute a on a.attrelid = c.oid join pg_type t on t.oid = a.atttypid
    where c.oid = to_regclass({}) and a.attnum > 0 and not a.attisdropped order by a.attnum"""
# Of the tables that this session has locked, those swapped in, truncated or rewritten since its snapshot.
REPLACED = """
    select relation::int8 from pg_locks l left join pg_class c on c.oid = relation
    where pid = pg_backend_pid() and locktype = 'relation' and relation >= 16384
      and (c.oid is null or relfilenode != pg_relation_filenode(relation))"""
TABLES = """
    select case when pg_table_is_visible(c.oid) then relname::text else nspname || '.' || relname end
    from pg_class c join pg_namespace n on n.oid = relnamespace
    where relkind in ('r', 'p', 'v', 'm', 'f') and not relispartition and has_any_column_privilege(c.oid, 'select')
      and nspname !~ '^(pg_|information_schema$|_tidemill$)' order by 1"""
MAX_SNAPSHOTS = 5


class PostgresSource(DatabaseSource):
    label = "PostgreSQL"
    version_sql = "select split_part(current_setting('server_version'), ' ', 1)"

    def __init__(self, name: str, definition: Postgres, workspace: Workspace) -> None:
        self.name = name
        self._url = definition.url
        self._resources = ExitStack()
        self._settled: datetime | None = None

    @cached_property
    def _session(self) -> Connection:
        session = self._resources.enter_context(connect(self._url))
        with session.cursor() as cursor:
            self._settled = cursor.execute(SETTLED).fetch_arrow_table()[0][0].as_py()
            cursor.executescript("begin isolation level repeatable read, read only")
            cursor.execute(SETTINGS).fetch_arrow_table()
        return session

    def tables(self) -> list[str]:
        with self._errors():
            return [name for (name,) in self._rows(TABLES)]

    def close(self) -> None:
        with suppress(Error):
            self._resources.close()

    def _describe_table(self, name: str) -> tuple[str, list[Column]] | None:
        relation = ".".join(quote(part.strip('"')) for part in name.split(".", 1))
        if self._rows(f"select to_regclass({self._literal(relation)}) is not null")[0][0]:
            self._pin(relation)
        found = self._rows(COLUMNS.format(self._literal(relation)))
        return (relation, [_column(*row) for row in found]) if found else None

    def _describe_query(self, relation: str) -> list[Column]:
        self._pin(relation)
        empty = f"select * from {relation} limit 0"
        names = self._query(empty).column_names
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise TidemillError(f"The query has two columns named '{repeated[0]}'. Rename one with AS.")
        # COALESCE turns a domain into its base type.
        types = ", ".join(f"pg_typeof(coalesce(q.{quote(name)}, null))::text" for name in names)
        (row,) = self._rows(f"select {types} from (select) as one left join ({empty}) as q on true")
        return [_column(name, type_name) for name, type_name in zip(names, row, strict=True)]

    def _pin(self, relation: str) -> None:
        """Locks its tables. One that was replaced after the snapshot would look empty, so that takes a new one."""
        for _ in range(MAX_SNAPSHOTS):
            self._query(f"select 1 from {relation} limit 0")
            if not self._rows(REPLACED):
                return
            self.close()
            del self._session
        raise TidemillError(f"A table in '{self.name}' keeps being replaced as it is about to be read. Try again.")

    def _read(self, selection: Selection, fetch: Fetch[DatabaseTable]) -> Batches:
        fetch.settled = self._settled
        nested = self._nested(selection)
        readings = {column.name: reading(column, nested=column in nested) for column in selection.columns}
        notes: dict[str, Notes] = defaultdict(Counter)

        def convert(batch: pa.RecordBatch) -> pa.RecordBatch:
            pairs = zip(readings.items(), batch.columns, strict=True)
            return pa.record_batch({name: how.convert(values, notes[name]) for (name, how), values in pairs})

        with self._session.cursor() as cursor:
            cursor.adbc_statement.set_options(**{StatementOptions.BATCH_SIZE_HINT_BYTES.value: str(BATCH_BYTES)})
            reader = cursor.execute(selection.sql(how.sql for how in readings.values())).fetch_record_batch()
            first = next(iter(reader), None)
            yield convert(empty_batch(reader.schema) if first is None else first)
            yield from map(convert, reader)
        report_notes(notes, fetch.name, fetch.report)

    def _nested(self, selection: Selection) -> list[Column]:
        """The array columns with more than one dimension, which their type does not tell."""
        if not (arrays := [column for column in selection.columns if is_list(column)]):
            return []
        names = [quote(column.name) for column in arrays]
        checks = ", ".join(f"bool_or(array_ndims({name}) > 1)" for name in names)
        (row,) = self._rows(f"select {checks} from ({selection.sql(names)}) as q")
        return [column for column, nested in zip(arrays, row, strict=True) if nested]

    def _compare(self, column: Column, comparison: Comparison, value: Cursor) -> str:
        # The saved cursor is the greatest by bytes, not by the database's alphabet.
        collation = ' collate "C"' if column.kind == "text" else ""
        return super()._compare(column, comparison, value) + collation

    def _query(self, sql: str) -> pa.Table:
        with self._session.cursor() as cursor:
            return cursor.execute(sql).fetch_arrow_table()

    def _rows(self, sql: str) -> Sequence[Sequence[Any]]:
        return list(zip(*(column.to_pylist() for column in self._query(sql).columns), strict=True))

    def _cancel(self) -> None:
        if "_session" in vars(self):
            with suppress(Error):
                self._session.adbc_cancel()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (Error, OSError, pa.ArrowException) as error:
            raise explain(self.name, str(error)) from None


def _column(name: str, type_name: str, primary: bool = False) -> Column:
    return Column(name, type_name, KINDS.get(bare(type_name), "other"), primary)
