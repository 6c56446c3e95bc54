"""A session on PostgreSQL as a warehouse, a destination or a place to run SQL."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import pyarrow as pa

from tidemill.connectors.postgres import script, steady
from tidemill.connectors.postgres.dependents import attempt, set_aside
from tidemill.connectors.postgres.link import Link
from tidemill.connectors.splitting import first_line
from tidemill.connectors.views import ready
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import BadInput, Forbidden, Interrupted
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.spec.connections.databases import Postgres
from tidemill.spec.syntax import effects
from tidemill.warehouse import records
from tidemill.warehouse.base import SqlWarehouse
from tidemill.warehouse.protocol import Busy, Data, Parameters, SqlError, Table, Warehouse, literal, quote
from tidemill.warehouse.records import CREATE, RECORDS, Record

# Others can drop a cache unseen and make a table of their own in its place. That one lacks this comment.
MARK = "A cache that Tidemill builds. Keep this comment."
RELATIONS = "pg_class c join pg_namespace n on n.oid = relnamespace"
STATE = """
    select 1 from pg_attribute join pg_class c on c.oid = attrelid
    where relname = 'store_workspace' and attname = 'from_files' and has_table_privilege(c.oid, 'select')"""
COUNTED = ("insert", "update", "delete", "merge", "create", "with")


def connect(name: str, definition: Postgres, workspace: Workspace) -> Warehouse:
    warehouse = PostgresWarehouse(name, definition.url, workspace)
    if name == WAREHOUSE and warehouse.rows(STATE):
        warehouse.close()
        raise BadInput(
            "The warehouse's database holds Tidemill's own state, which every member could then read. "
            "Give the warehouse a database of its own."
        )
    return ready(warehouse, name, workspace)


class PostgresWarehouse(SqlWarehouse):
    dialect = "postgres"
    temp_schema = "pg_temp"

    def __init__(self, name: str, url: str, workspace: Workspace) -> None:
        super().__init__(workspace.owner(name), url)
        self._new_link = partial(Link, name, url, workspace.timezone)
        self._link = self._new_link()
        self._readers: list[Link] = []
        self._keeps_records = False
        self._aside: dict[Table, ExitStack] = {}

    def rows(self, sql: str) -> list[Sequence[Any]]:
        return self._link.rows(sql)

    def columns(self, table: Table) -> dict[str, str] | None:
        found = self.rows(
            f"""select attname::text, format_type(atttypid, atttypmod) from pg_attribute
            where attrelid = to_regclass({literal(table.sql)}) and attnum > 0 and not attisdropped order by attnum"""
        )
        return {row[0]: row[1] for row in found} or None

    def objects(self) -> dict[str, str]:
        found = self.rows(
            f"""select nspname || '.' || relname, case relkind when 'v' then 'view' else 'table' end
            from {RELATIONS} where relkind in ('r', 'p', 'v', 'm', 'f')"""
        )
        return {row[0]: row[1] for row in found}

    def has_records(self) -> bool:
        self._keeps_records = self._keeps_records or bool(
            self.rows(
                f"""select 1 from {RELATIONS} where nspname = '{RECORDS.schema}' and relname = '{RECORDS.name}'
                and has_table_privilege(c.oid, 'insert')"""
            )
        )
        return self._keeps_records

    def start_records(self) -> None:
        if not self.has_records():
            self._create(CREATE)

    def records(self, names: Iterable[str] | None = None) -> dict[str, Record]:
        known = super().records(names)
        if owned := [name for name, record in known.items() if record.owner]:
            still = self.rows(
                f"""select nspname || '.' || relname, relkind = 'v' from {RELATIONS}
                where nspname || '.' || relname in ({", ".join(map(literal, owned))})
                and (relkind = 'v' or obj_description(c.oid, 'pg_class') = {literal(MARK)})"""
            )
            known |= {name: Record() for name in owned if (name, known[name].view is not None) not in still}
        return known

    def stored(self, names: list[str] | None) -> dict[str, str]:
        return {row[0]: row[1] for row in self.rows(records.select(names))}

    def note_write(self, name: str, record: Record) -> None:
        if not self.has_records():
            return
        if not record.owner and self.views.read(name):
            # A view's `*` is fixed when it is made.
            record.columns = self.columns(table := Table.named(name))
            if record.columns and record.columns != self.records([name]).get(name, Record()).columns:
                with self._set_aside(table, None):
                    pass
        super().note_write(name, record)

    def unchanging_inputs(self, sql: str) -> list[str] | None:
        try:
            with attempt(self._link):
                return steady.inputs(self._link, sql)
        except SqlError as error:
            if error.cancelled:
                raise
            return None  # the build says what is wrong with it

    def fingerprints(self, tables: Iterable[str]) -> dict[str, str | None]:
        return steady.fingerprints(self._link, tables)

    @contextmanager
    def holding(self, lock: str) -> Iterator[None]:
        self._link.run(f"select pg_advisory_lock({_key(lock)})")
        try:
            yield
        finally:
            self._link.run(f"select pg_advisory_unlock({_key(lock)})")

    def put_view(self, table: Table, sql: str, present: str | None) -> None:
        with self._set_aside(table, present):
            self.execute(f"create view {table.sql} as {sql}")

    @contextmanager
    def put_table(
        self, table: Table, sql: str, present: str | None, index: Sequence[str], data: Data | None
    ) -> Iterator[tuple[Table, int]]:
        aside = Table(table.schema, f"tidemill_{secrets.token_hex(6)}")
        rows = self.execute(f"create table {aside.sql} as {sql}", data=data)
        if index:
            self.execute(f"create index on {aside.sql} ({', '.join(map(quote, index))})")
        self.execute(f"analyze {aside.sql}; comment on table {aside.sql} is {literal(MARK)}")
        yield aside, rows
        with self._set_aside(table, present):
            self.execute(f"alter table {aside.sql} rename to {quote(table.name)}")

    def drop(self, table: Table, present: str) -> None:
        with self._set_aside(table, present):
            pass

    def interrupt(self) -> None:
        for link in (self._link, *self._readers):
            link.cancel()

    def close(self) -> None:
        for link in (self._link, *self._readers):
            link.close()

    def _read(self, sql: str, parameters: Parameters | None, data: Data | None) -> pa.RecordBatchReader:
        select = script.only_read(script.statements(sql, parameters))
        with ExitStack() as resources:
            # A result holds its connection until its last row.
            self._readers.append(link := self._new_link())
            resources.callback(self._readers.remove, link)
            resources.callback(link.close)
            link.offer(data)
            limit = max(1, round(self._read_limit.total_seconds() * 1000)) if self._read_limit else "default"
            link.run(f"begin read only; set local statement_timeout to {limit}")
            reader = link.select(select)
            return pa.RecordBatchReader.from_batches(reader.schema, _closing(reader, resources.pop_all()))

    def _query(self, sql: str, parameters: Parameters | None, data: Data | None) -> pa.Table:
        (select,) = script.statements(sql, parameters)
        with self.transaction(), self._link.offering(data):
            return self._link.select(select).read_all()

    def _execute(self, sql: str, parameters: Parameters | None, data: Data | None) -> list[int | None]:
        with self._link.offering(data):
            return [self._change(statement) for statement in script.statements(sql, parameters)]

    def _script(self, sql: str, parameters: Parameters | None) -> list[int | None]:
        counts = []
        for statement in script.statements(sql, parameters):
            said = script.words(statement)
            if said[0] == "copy":
                raise Forbidden("COPY is not allowed. Load files with a sync, and write them with a delivery.")
            if said[0] in ("rollback", "abort") and "to" not in said:
                raise BadInput("A script is one transaction, which rolls back if a statement fails. Remove ROLLBACK.")
            try:
                if said[0] not in ("begin", "start", "commit", "end"):
                    counts.append(self._change(statement))
            except SqlError as error:
                raise SqlError(error.problem, error.line or first_line(statement), sql) from None
        return counts

    def _change(self, statement: str) -> int | None:
        said = script.words(statement)
        if said[:2] in (["drop", "table"], ["alter", "table"]) and "cascade" not in said:
            self._make_way(statement)
        count = self._link.run(statement)
        for table in [table for table in self._aside if self.columns(table)]:
            self._aside.pop(table).close()
        return count if count >= 0 and said[0] in COUNTED else None

    def _make_way(self, statement: str) -> None:
        """Models must not keep a table from being replaced or retyped. Their views return when it does."""
        if self._written is not None and self.has_records():
            for name in filter(self.views.read, effects(statement, self.dialect).writes):
                if (table := Table.named(name)) not in self._aside:
                    self._aside[table] = ExitStack()
                    self._aside[table].enter_context(self._set_aside(table, None))

    def _store(self, name: str, text: str | None) -> None:
        if not self._link.run(records.change(name, text, exists=True)):
            self._link.run(records.change(name, text, exists=False))

    def _atomic(self, sql: str) -> bool:
        return not script.needs_no_transaction(script.statements(sql, None))

    def _begin(self, locks: Sequence[str], schemas: Sequence[str], wait: bool) -> None:
        for schema in schemas:
            if not self.rows(f"select 1 from pg_namespace where nspname = {literal(schema)}"):
                self._create(f"create schema if not exists {quote(schema)}")
        if schemas:
            self.start_records()
        self._link.run("begin")
        for lock in locks:
            if wait:
                self._link.run(f"select pg_advisory_xact_lock({_key(lock)})")
            elif not self.rows(f"select pg_try_advisory_xact_lock({_key(lock)})")[0][0]:
                raise Busy

    def _commit(self) -> None:
        while self._aside:
            self._aside.popitem()[1].close()
        # After a failed statement, COMMIT alone would roll back and say nothing.
        self._link.run("select 1; commit")

    def _rollback(self) -> None:
        self._aside.clear()
        with suppress(Interrupted):
            self._link.run("rollback")

    def _create(self, sql: str) -> None:
        try:
            self._link.run(sql)
        except SqlError:  # another session may have made it just now
            with self.holding("create"):
                self._link.run(sql)

    def _set_aside(self, table: Table, present: str | None) -> AbstractContextManager[None]:
        return set_aside(self._link, table, present, self.records)


def _key(lock: str) -> str:
    return f"hashtextextended({literal(f'tidemill {lock}')}, 0)"


def _closing(reader: pa.RecordBatchReader, resources: ExitStack) -> Iterator[pa.RecordBatch]:
    with resources:
        yield from reader
