"""A session on Spark, as a place to run SQL and to keep caches."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import chain, count
from typing import Any

import msgspec
import pyarrow as pa

from tidemill.connectors.spark import notes, script, transfer
from tidemill.connectors.spark.caches import STORAGE, Draft, Version, described, drop_storage
from tidemill.connectors.spark.counts import counted
from tidemill.connectors.spark.link import Link
from tidemill.connectors.spark.locks import Locks, staging_prefix
from tidemill.connectors.splitting import first_line
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import BadInput
from tidemill.spec.connections.databases import Spark
from tidemill.warehouse.base import SqlWarehouse
from tidemill.warehouse.protocol import Data, Parameters, SqlError, Table
from tidemill.warehouse.records import RECORDS, Record, overlaid


class SparkWarehouse(SqlWarehouse):
    """A transaction holds its locks, and publishes its caches and records at its end. It undoes no other statement."""

    dialect = "spark"
    spelling = script.SPELLING

    def __init__(self, name: str, definition: Spark, workspace: Workspace) -> None:
        super().__init__(workspace.owner(name), definition.url)
        self._link = Link(name, definition, workspace.timezone, guarded=name in workspace.guarded)
        self._locks = Locks(self._link)
        self._keeps_records = False
        self._numbers = count()
        # What ends with the open transaction, and with the session.
        self._held, self._kept = ExitStack(), ExitStack()
        self._changes: dict[str, str | None] = {}
        # With whether its view exists.
        self._drafts: dict[str, tuple[Draft, bool]] = {}

    def rows(self, sql: str) -> list[Sequence[Any]]:
        return self._link.rows(sql)

    def columns(self, table: Table) -> dict[str, str] | None:
        try:
            return described(self._link, f"select * from {self.spelling.table(table)}")
        except SqlError as error:
            if error.about_missing_table:
                return None
            raise

    def tables(self) -> list[str]:
        return sorted(self._tables_in(row[0] for row in self.rows("show schemas") if row[0] != RECORDS.schema))

    def objects(self) -> dict[str, str]:
        """Only in the schemas that Tidemill uses, since each takes a request. Its own tables are views too."""
        names = [name for name in (*self.stored(None), *self.views.names()) if "." in name]
        return dict.fromkeys(self._tables_in({Table.named(name).schema for name in names}), "table")

    def has_records(self) -> bool:
        self._keeps_records = self._keeps_records or bool(self.rows(f"show schemas like '{RECORDS.schema}'"))
        return self._keeps_records

    def start_records(self) -> None:
        if not self.has_records():
            self._create_schema(RECORDS.schema)

    def records(self, names: Iterable[str] | None = None) -> dict[str, Record]:
        """A cache's own view has its true record: the other is written first, and only says where to look."""
        known = super().records(names)
        caches = [Table.named(name) for name, record in known.items() if record.build and name not in self._changes]
        for schema in {table.schema for table in caches}:
            here = [table for table in caches if table.schema == schema]
            shown = notes.read(self._link, schema, "|".join(table.name for table in here), Version)
            for table in here:
                text = shown[table.name].record if table.name in shown else "{}"
                known[str(table)] = msgspec.json.decode(text, type=Record)
        return known

    def stored(self, names: list[str] | None) -> dict[str, str]:
        pattern = "record_*" if names is None else "|".join(_record(name).name for name in names)
        found = dict(notes.read(self._link, RECORDS.schema, pattern, tuple[str, str]).values())
        return overlaid(found, {name: text for name, text in self._changes.items() if names is None or name in names})

    @contextmanager
    def holding(self, lock: str, wait: bool = True) -> Iterator[None]:
        self._locks.take(lock, wait)
        try:
            yield
        finally:
            self._locks.give_back(lock)

    def put_view(self, table: Table, sql: str, present: str | None) -> None:
        # The only views here name a cache in another schema, in the SQL that Tidemill wrote for that.
        notes.write(self._link, table, sql.replace('"', "`"), exists=bool(present))
        self._link.run(f"alter view {self.spelling.table(table)} with schema evolution")
        drop_storage(self._link, table, but=[])

    def put_table(
        self, table: Table, sql: str, present: str | None, index: Sequence[str], data: Data | None
    ) -> AbstractContextManager[tuple[Table, int]]:
        return self.put_partitioned(table, sql, present, index, data, "")

    @contextmanager
    def put_partitioned(
        self, table: Table, sql: str, present: str | None, index: Sequence[str], data: Data | None, partition: str
    ) -> Iterator[tuple[Table, int]]:
        exists = bool(notes.names(self._link, table.schema, table.name))
        if exists and not present:
            raise SqlError(f'"{table.name}" already exists')
        self._drafts[str(table)] = (draft := Draft(self._link, table)), exists
        with self._offering(data):
            rows = draft.in_full(sql, partition or None)
        yield draft.preview(), rows

    def put_partitions(
        self, table: Table, sql: str, where: str, parameters: Parameters, data: Data | None
    ) -> tuple[Table, int] | None:
        self._drafts[str(table)] = (draft := Draft(self._link, table)), True
        with self._offering(data):
            rows = draft.in_part(*(script.statements(text, parameters)[0] for text in (sql, where)))
        return None if rows is None else (draft.preview(), rows)

    def drop(self, table: Table, present: str) -> None:
        notes.remove(self._link, table)
        drop_storage(self._link, table, but=[])

    def awaiting_models[T](self, sql: str, work: Callable[[], T], again: bool = True) -> T:
        try:
            return super().awaiting_models(sql, work, again)
        except SqlError as error:
            if error.cancelled and self._written is None:  # the work has ended, and the session may go on
                self._link.halted = False
            raise

    def interrupt(self) -> None:
        deadline = time.monotonic() + 0.4
        self._link.cancel()
        # A worker is killed when this returns. If it can give its locks back first, nobody has to wait for them.
        while self._written is not None and time.monotonic() < deadline:
            time.sleep(0.01)

    def close(self) -> None:
        self._locks.close()
        self._kept.close()
        self._link.close()

    def _read(self, sql: str, parameters: Parameters | None, data: Data | None) -> pa.RecordBatchReader:
        select = script.only_read(script.statements(sql, parameters))
        self._kept.enter_context(self._offering(data))
        return self._link.select(select, self._read_limit)

    def _query(self, sql: str, parameters: Parameters | None, data: Data | None) -> pa.Table:
        (select,) = script.statements(sql, parameters)
        with self._offering(data):
            return self._link.run(select)

    def _execute(self, sql: str, parameters: Parameters | None, data: Data | None) -> list[int | None]:
        with self._offering(data):
            return [counted(self._link, statement) for statement in script.statements(sql, parameters)]

    def _script(self, sql: str, parameters: Parameters | None) -> list[int | None]:
        statements, counts = script.statements(sql, parameters), []
        if any(script.words(each) in (["begin"], ["commit"], ["rollback"]) for each in statements):
            raise BadInput("Spark has no transactions: each statement stands alone. Remove BEGIN, COMMIT and ROLLBACK.")
        for statement in statements:
            try:
                counts.append(counted(self._link, statement))
            except SqlError as error:
                raise SqlError(error.problem, error.line or first_line(statement), sql) from None
        return counts

    def _store(self, name: str, text: str | None) -> None:
        self._changes[name] = text

    def _begin(self, locks: Sequence[str], schemas: Sequence[str], wait: bool) -> None:
        for schema in schemas:
            self.start_records()
            if not self.rows(f"show schemas like {script.literal(schema)}"):
                self._create_schema(schema)
        for lock in locks if self.has_records() else ():
            self._held.enter_context(self.holding(lock, wait))

    def _commit(self) -> None:
        for name, text in self._changes.items():
            if text is None:
                notes.remove(self._link, _record(name))
                continue
            exists = bool(notes.names(self._link, *_record(name)))
            notes.write(self._link, _record(name), notes.select((name, text)), exists)
            if name in self._drafts:
                draft, exists = self._drafts[name]
                draft.publish(text, exists)
        self._rollback()

    def _rollback(self) -> None:
        with self._held, self._link.tidying():  # the next build removes what is left
            drafts, self._drafts, self._changes = self._drafts, {}, {}
            for draft, _ in drafts.values():
                draft.discard()

    @contextmanager
    def _offering(self, data: Data | None) -> Iterator[None]:
        with ExitStack() as staged:
            for name, source in (data or {}).items():
                pieces = transfer.pieces(source)
                self._link.offer(view := script.quote(name), next(pieces))
                if (second := next(pieces, None)) is None:
                    continue
                # More would fill the memory of Spark's driver, so they are gathered in a table.
                self.start_records()
                table = f"{RECORDS.schema}.{staging_prefix(self._link.session)}{next(self._numbers)}"
                staged.callback(self._drop_quietly, table)
                self._link.run(f"create table {table} using parquet as select * from {view}")
                for piece in chain([second], pieces):
                    self._link.offer(view, piece)
                    self._link.run(f"insert into {table} select * from {view}")
                self._link.run(f"create or replace temporary view {view} as select * from {table}")
            yield

    def _drop_quietly(self, table: str) -> None:
        with self._link.tidying():
            self._link.run(f"drop table if exists {table}")

    def _create_schema(self, schema: str) -> None:
        self._link.run(f"create schema if not exists {script.quote(schema)}")

    def _tables_in(self, schemas: Iterable[str]) -> list[str]:
        return [f"{s}.{name}" for s in schemas for name in notes.names(self._link, s) if not STORAGE.fullmatch(name)]


def _record(name: str) -> Table:
    return Table(RECORDS.schema, f"record_{notes.digest(name)}")
