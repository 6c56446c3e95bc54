"""One connection to a PostgreSQL warehouse."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import pyarrow as pa
from adbc_driver_manager import Error

from tidemill.connectors.arrow import empty_batch
from tidemill.connectors.postgres import transfer
from tidemill.connectors.postgres.script import words
from tidemill.connectors.postgres.server import POSSIBLE, connect, explain, is_lost
from tidemill.core.errors import Forbidden, Interrupted, TidemillError
from tidemill.warehouse.arrow import rows
from tidemill.warehouse.protocol import CANCELLED, READS_ONLY, TOO_SLOW, Data, SqlError, literal, quote

# Without the check, a killed client's query runs on until it has something to send.
SETTINGS = """
    select set_config(name, value, false) from (values
        ('client_connection_check_interval', '500ms'), ('standard_conforming_strings', 'on'),
        ('client_encoding', 'UTF8'), ('client_min_messages', 'error'), ('TimeZone', {}), ('DateStyle', 'ISO'),
        ('default_transaction_isolation', 'read committed')
    ) as settings (name, value) where {}"""
PROBLEM = re.compile(r"(?:ERROR|FATAL):  (.*?)(?:\n\nQuery was: |\n?\. SQLSTATE: |$)", re.DOTALL)


class Link:
    def __init__(self, name: str, url: str, timezone: str) -> None:
        self._name = name
        try:
            self._connection = connect(url)
        except Error as error:
            raise explain(name, str(error)) from None
        self._cursor = self._connection.cursor()
        self.run(SETTINGS.format(literal(timezone), POSSIBLE))

    def run(self, sql: str) -> int:
        """Returns the rows that the last statement changed, or a negative number."""
        with self._errors(sql):
            self._cursor.executemany(sql, None)
            return int(self._cursor.rowcount)

    def rows(self, sql: str) -> list[Sequence[Any]]:
        with self._errors(sql):
            return list(rows(self._cursor.execute(sql).fetch_arrow_table()))

    def select(self, sql: str) -> pa.RecordBatchReader:
        """Holds the connection until its last batch.

        It needs a transaction at READ COMMITTED. Describing the query then locks its tables before the rows'
        snapshot is taken; in an older snapshot, a table that was just swapped in would look empty.
        """
        with self._errors(sql):
            if words(sql)[0] in ("show", "explain"):  # these cannot stand inside another statement
                self._cursor.adbc_statement.set_options(**{"adbc.postgresql.use_copy": "false"})
                return self._cursor.execute(sql).fetch_arrow_table().to_reader()
            described = self._cursor.adbc_execute_schema(sql)
            exact, schema, converts = transfer.outgoing(described, sql, lambda question: self.rows(question)[0])
            batches = self._batches(exact, schema, converts)
            return pa.RecordBatchReader.from_batches(schema, chain([next(batches)], batches))

    def offer(self, data: Data | None) -> None:
        for number, (name, source) in enumerate((data or {}).items()):
            schema, batches, select = transfer.incoming(source)
            self._ingest(table := f"tidemill_data_{number}", schema, batches)
            self.run(f"analyze pg_temp.{table}; create temp view {quote(name)} as select {select} from pg_temp.{table}")

    @contextmanager
    def offering(self, data: Data | None) -> Iterator[None]:
        try:
            self.offer(data)
            yield
        finally:
            for number in range(len(data or {})):
                with suppress(TidemillError):  # in a failed transaction, the rollback undoes it
                    self.run(f"drop table if exists pg_temp.tidemill_data_{number} cascade")

    def cancel(self) -> None:
        with suppress(Error):
            self._connection.adbc_cancel()

    def close(self) -> None:
        with suppress(Error):
            self._cursor.close()
        with suppress(Error):
            self._connection.close()

    def _batches(self, sql: str, schema: pa.Schema, converts: list[transfer.Convert]) -> Iterator[pa.RecordBatch]:
        with self._errors(sql):
            reader = self._cursor.execute(sql).fetch_record_batch()
            first = next(iter(reader), None)
            if first is None:
                yield empty_batch(schema)
                return
            for batch in chain([first], reader):
                columns = [convert(column) for convert, column in zip(converts, batch.columns, strict=True)]
                yield pa.RecordBatch.from_arrays(columns, schema=schema)

    def _ingest(self, table: str, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
        # The driver would reduce the source's own error to text, and leave the connection in mid-COPY.
        failures: list[Exception] = []

        def guarded() -> Iterator[pa.RecordBatch]:
            try:
                yield from batches
            except Exception as error:
                failures.append(error)

        with self._errors(""), self._connection.cursor() as cursor:
            cursor.adbc_ingest(table, pa.RecordBatchReader.from_batches(schema, guarded()), temporary=True)
        if failures:
            raise failures[0]

    @contextmanager
    def _errors(self, sql: str) -> Iterator[None]:
        try:
            yield
        except (Error, OSError, pa.ArrowException) as error:
            text = str(error)
            problem = found[1] if (found := PROBLEM.search(text)) else text.partition("\n\nQuery was: ")[0]
            ended = not getattr(error, "sqlstate", None) or "FATAL:" in text
            if ended and is_lost(text):
                raise Interrupted(f"'{self._name}' went away in the middle of this work.") from None
            if "in a read-only transaction" in problem:
                raise Forbidden(f"{READS_ONLY} PostgreSQL says: {problem}") from None
            if problem.startswith("canceling statement due to") and "lock timeout" not in problem:
                problem = TOO_SLOW if "timeout" in problem else CANCELLED
            raise SqlError.parse(problem, sql) from None
