"""What is the same on every engine: transactions, the record of writes, and models."""

import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import pyarrow as pa

from tidemill.core.errors import TidemillError
from tidemill.spec.syntax import Effects, effects
from tidemill.warehouse.protocol import Data, Parameters, Spelling, SqlError, Table
from tidemill.warehouse.records import ANY_TABLE, RECORDS, Build, Record
from tidemill.warehouse.views import Views

TABLES = f"""
    select table_schema || '.' || table_name from information_schema.tables
    where table_schema <> '{RECORDS.schema}' order by 1"""


class SqlWarehouse(ABC):
    """A `Warehouse` that can also hold models and caches."""

    dialect: str
    spelling = Spelling()
    temp_schema: str
    # Nothing writes to it except through this class.
    sees_all_writes = False

    def __init__(self, owner: str, place: str) -> None:
        self.views = Views(self, owner, place)
        self._read_limit: timedelta | None = None
        # None outside a transaction.
        self._written: dict[str, Record] | None = None

    def read(self, sql: str, parameters: Parameters | None = None, *, data: Data | None = None) -> pa.RecordBatchReader:
        return self.awaiting_models(sql, lambda: self._read(sql, parameters, data), again=not data)

    def script(self, sql: str, parameters: Parameters | None = None) -> int | None:
        atomic = self._atomic(sql)
        counts = self.awaiting_models(sql, lambda: self._recorded(sql, lambda: self._script(sql, parameters)), atomic)
        return sum(filter(None, counts)) if any(count is not None for count in counts) else None

    def query(self, sql: str, parameters: Parameters | None = None, *, data: Data | None = None) -> pa.Table:
        return self.awaiting_models(sql, lambda: self._query(sql, parameters, data), again=not data)

    def execute(self, sql: str, parameters: Parameters | None = None, *, data: Data | None = None) -> int:
        # Inside a transaction, the caller publishes.
        if self._written is not None:
            return sum(filter(None, self._execute(sql, parameters, data)))
        return sum(filter(None, self._recorded(sql, lambda: self._execute(sql, parameters, data))))

    def transaction(self, *tables: Table, wait: bool = True) -> AbstractContextManager[None]:
        return self._transaction([str(table).lower() for table in tables], [table.schema for table in tables], wait)

    def publish(self, table: Table) -> None:
        with self.transaction(table):
            self.note_write(str(table).lower(), Record())

    def publish_cache(self, table: Table, build: Build) -> None:
        self.note_write(str(table), Record(owner=self.views.owner, build=build))

    def note_write(self, name: str, record: Record) -> None:
        assert self._written is not None
        record.written, record.version = datetime.now(UTC), secrets.token_hex(8)
        self.save(name, record)
        self._written[name] = record

    def records(self, names: Iterable[str] | None = None) -> dict[str, Record]:
        found = self.stored(None if names is None else list(names)) if self.has_records() else {}
        return {name: msgspec.json.decode(text, type=Record) for name, text in found.items() if "." in name}

    def save(self, name: str, value: object) -> None:
        """Stores a row of the records; None removes it. The caller holds the lock for that name."""
        self._store(name, None if value is None else msgspec.json.encode(value).decode())

    def last_written(self, table: Table) -> datetime | None:
        name = str(table).lower()
        record = self.records([name]).get(name, Record())
        # A cache in another schema is read through a view that has the model's name.
        if record.view and (cache := self.views.cache_of(name)) and cache != name:
            return self.last_written(Table.named(cache))
        return record.written

    def limit_reads(self, time: timedelta) -> None:
        self._read_limit = time

    def awaiting_models[T](self, sql: str, work: Callable[[], T], again: bool = True) -> T:
        """If the work misses a model, says what that is waiting for, or does it again if the wait is over."""
        try:
            return work()
        except SqlError as error:
            if self._written is not None or not error.about_missing_table or not self.has_records():
                raise
            if problem := self.views.problem_with(sql):
                raise TidemillError(problem) from None
            if problem is None or not again:
                raise
        return work()

    @contextmanager
    def _transaction(self, names: Sequence[str], schemas: Sequence[str], wait: bool = True) -> Iterator[None]:
        if self._written is not None:
            yield
            return
        written = self._written = dict[str, Record]()
        try:
            self._begin(sorted(set(names)), sorted(set(schemas)), wait)
            yield
            self._commit()
        except BaseException:
            self._rollback()
            raise
        finally:
            self._written = None
        if written:
            self.views.after_writing(written)

    def _recorded[T](self, sql: str, run: Callable[[], T]) -> T:
        """Runs statements that do not say what they write."""
        found = effects(sql, self.dialect)
        names = [name for name in found.writes if not name.startswith(f"{RECORDS.schema}.")]
        if self.sees_all_writes and not found.complete:
            names.append(ANY_TABLE)
        if not self._atomic(sql):
            result = run()
            with self._transaction(names, []):
                self._note_effects(names, found)
            return result
        with self._transaction(names, []):
            result = run()
            self._note_effects(names, found)
        return result

    def _note_effects(self, names: list[str], found: Effects) -> None:
        if not names or not self.has_records():
            return
        known = self.records(names)
        for name in names:
            record = Record() if name in found.replaced else known.get(name, Record())
            if record.build:
                record.build = msgspec.structs.replace(record.build, inputs=None)
            self.note_write(name, record)

    def _atomic(self, sql: str) -> bool:
        return True

    def has_records(self) -> bool:
        """A database that Tidemill only runs SQL on has none."""
        return True

    def start_records(self) -> None:
        """From now on it has them."""
        assert self.has_records()

    def tables(self) -> list[str]:
        return [row[0] for row in self.rows(TABLES)]

    def unchanging_inputs(self, sql: str) -> list[str] | None:
        """The tables that a SELECT reads, if its result is certain to depend on nothing else."""
        return None

    def fingerprints(self, tables: Iterable[str]) -> dict[str, str | None]:
        """Where others can write unseen: for each table, text that changes with its rows. None if that is unknown."""
        return {}

    def put_partitioned(
        self, table: Table, sql: str, present: str | None, index: Sequence[str], data: Data | None, partition: str
    ) -> AbstractContextManager[tuple[Table, int]]:
        """Like `put_table`, for a table whose partitions will be replaced."""
        return self.put_table(table, sql, present, index, data)

    def put_partitions(
        self, table: Table, sql: str, where: str, parameters: Parameters, data: Data | None
    ) -> tuple[Table, int] | None:
        """Puts the query's rows in the place of those that meet `where`. None if its columns are not the table's.

        Gives the table that holds all the rows until the commit, and the number of new ones.
        """
        self.execute(f"create temp table tidemill_new as {sql}", parameters, data=data)
        columns, put = self.columns(table) or {}, None
        if fits(self.columns(Table(self.temp_schema, "tidemill_new")) or {}, columns):
            names = ", ".join(map(self.spelling.quote, columns))
            self.execute(f"delete from {table.sql} where {where}", parameters)
            put = table, self.execute(f"insert into {table.sql} ({names}) select {names} from tidemill_new")
        self.execute("drop table tidemill_new")
        return put

    @abstractmethod
    def interrupt(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def rows(self, sql: str) -> list[Sequence[Any]]:
        """Like `query`, for a few rows of text and numbers."""

    @abstractmethod
    def stored(self, names: list[str] | None) -> dict[str, str]:
        """These rows of the records, or all."""

    @abstractmethod
    def _store(self, name: str, text: str | None) -> None: ...

    @abstractmethod
    def columns(self, table: Table) -> dict[str, str] | None: ...

    @abstractmethod
    def objects(self) -> dict[str, str]:
        """For each `schema.name` in lower case, "table" or "view"."""

    @abstractmethod
    def holding(self, lock: str) -> AbstractContextManager[None]:
        """A lock that outlasts transactions."""

    @abstractmethod
    def put_view(self, table: Table, sql: str, present: str | None) -> None:
        """`present` is what has the name now. An error's line is one of `sql`."""

    @abstractmethod
    def put_table(
        self, table: Table, sql: str, present: str | None, index: Sequence[str], data: Data | None
    ) -> AbstractContextManager[tuple[Table, int]]:
        """Gives the table that holds the query's rows, and their number. On leaving, it takes the place of `table`."""

    @abstractmethod
    def drop(self, table: Table, present: str) -> None: ...

    @abstractmethod
    def _read(self, sql: str, parameters: Parameters | None, data: Data | None) -> pa.RecordBatchReader: ...

    @abstractmethod
    def _query(self, sql: str, parameters: Parameters | None, data: Data | None) -> pa.Table: ...

    @abstractmethod
    def _execute(self, sql: str, parameters: Parameters | None, data: Data | None) -> list[int | None]:
        """The rows that each statement changed."""

    @abstractmethod
    def _script(self, sql: str, parameters: Parameters | None) -> list[int | None]: ...

    @abstractmethod
    def _begin(self, locks: Sequence[str], schemas: Sequence[str], wait: bool) -> None: ...

    @abstractmethod
    def _commit(self) -> None: ...

    @abstractmethod
    def _rollback(self) -> None: ...


def fits(new: dict[str, str], old: dict[str, str]) -> bool:
    """PostgreSQL's unsized numbers arrive with as many decimals as their values need, which may be fewer."""

    def same(ours: str, theirs: str) -> bool:
        scales = [re.fullmatch(r"DECIMAL\(38,(\d+)\)", kind.upper()) for kind in (ours, theirs)]
        return int(scales[0][1]) <= int(scales[1][1]) if scales[0] and scales[1] else ours == theirs

    return list(new) == list(old) and all(same(new[name], old[name]) for name in new)
