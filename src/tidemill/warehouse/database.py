"""The open DuckDB file, locked down, and what its sessions share."""

import os
import shutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import duckdb

from tidemill.warehouse import records
from tidemill.warehouse.guard import Cursor, Guard
from tidemill.warehouse.launch import Address
from tidemill.warehouse.memory import Memory
from tidemill.warehouse.protocol import literal, quote
from tidemill.warehouse.steady import Steadiness

SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    # A newer DuckDB must not write a file that the release before it cannot open.
    "storage_compatibility_version": "v2.0.0",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,
    # So that a session can look for a table. It refuses to commit after a client's failed statement all the same.
    "default_transaction_invalidation_policy": "SYNTACTIC_ERRORS_DO_NOT_INVALIDATE",
}
FLUSH_EVERY = 0.2


class Database:
    def __init__(self, address: Address) -> None:
        self.scratch = address.scratch
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()
        self.connection = duckdb.connect(address.database, config=SETTINGS | {"temp_directory": str(self.scratch)})
        # Never closed: that would drop DuckDB's lock on the file.
        self._file = os.open(address.database, os.O_RDONLY)
        self.memory = Memory(self.connection.cursor())
        self.connection.execute(
            """set allowed_configs = ['TimeZone', 'memory_limit', 'max_memory'];
            set enable_external_access = false;
            set lock_configuration = true"""
        )
        self.connection.execute(records.CREATE)
        # The committed records, which every step asks for. Replaced whole at each change.
        self.records: dict[str, str] = dict(self.connection.execute(records.select(None)).fetchall())
        # Parsed once, which is a good part of their cost.
        self._insert, self._update = self.connection.extract_statements(
            f"insert into {records.RECORDS} values ($1, $2); update {records.RECORDS} set record = $2 where name = $1"
        )
        self.guard = Guard(self.connection)
        self.steadiness = Steadiness(self.guard.functions)
        self.locks = TableLocks()
        # DuckDB refuses all work after a fatal error, until the file is opened again.
        self.broken = False
        self._timezone: str | None = None
        self._schemas: set[str] = set()
        self._changing = threading.Lock()

    def cursor(self, timezone: str) -> Cursor:
        cursor = self.connection.cursor()
        with self._changing:
            if self._timezone is None:  # a workspace's zone seldom changes, so most sessions need set nothing
                cursor.execute(f"set global TimeZone = {literal(timezone)}")
                self._timezone = timezone
        return cursor if timezone == self._timezone else cursor.execute(f"set session TimeZone = {literal(timezone)}")

    def make_schemas(self, cursor: Cursor, schemas: list[str]) -> None:
        # Two sessions that make one schema would conflict.
        with self._changing:
            for schema in set(schemas) - self._schemas:
                cursor.execute(f"create schema if not exists {quote(schema)}")
                self._schemas.add(schema)

    @contextmanager
    def flushing(self) -> Iterator[None]:
        """Has the disk take a load's blocks while more are made, so that its commit has little left to wait for."""
        done = threading.Event()

        def flush() -> None:
            while not done.wait(FLUSH_EVERY):
                os.fsync(self._file)

        with ThreadPoolExecutor(1) as thread:
            flushed = thread.submit(flush)
            try:
                yield
            finally:
                done.set()
        flushed.result()  # the system may report a failed write only once

    def store(self, cursor: Cursor, name: str, text: str | None) -> None:
        if text is None:
            cursor.execute(records.change(name, None, exists=True))
        else:
            cursor.execute(self._update if name in self.records else self._insert, [name, text])

    def committed(self, changes: dict[str, str | None]) -> None:
        with self._changing:
            self.records = records.overlaid(self.records, changes)
            if records.ANY_TABLE in changes:  # such a script may have dropped a schema or made a macro
                self._schemas.clear()
                self.steadiness.forget()

    def close(self) -> None:
        self.connection.close()


class TableLocks:
    """A session takes all its tables at once, so sessions cannot deadlock."""

    def __init__(self) -> None:
        self._held: set[str] = set()
        self._changed = threading.Condition()

    def acquire(self, names: set[str], given_up: Callable[[], bool], wait: bool = True) -> bool:
        with self._changed:
            while self._held & names:
                if not wait:
                    return False
                if given_up():
                    raise duckdb.InterruptException
                self._changed.wait(0.05)
            self._held |= names
        return True

    def release(self, names: set[str]) -> None:
        with self._changed:
            self._held -= names
            self._changed.notify_all()
