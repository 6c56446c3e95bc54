"""One client's session inside the server."""

import re
import shutil
import time
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa

from tidemill.core.errors import Forbidden, TidemillError
from tidemill.warehouse import results
from tidemill.warehouse.arrow import BATCH_BYTES, BATCH_ROWS, pack, unpack
from tidemill.warehouse.database import Database
from tidemill.warehouse.guard import Cursor, words
from tidemill.warehouse.memory import MEMORY
from tidemill.warehouse.protocol import CANCELLED, TOO_SLOW, TYPE, Parameters, SqlError, quote
from tidemill.warehouse.staging import staged
from tidemill.warehouse.wire import Message, Wire

# Batches are gathered from these, since the length of rows is not known beforehand.
CHUNK_ROWS = 2048
WORTH_FLUSHING = 1 << 20
BROKEN = re.compile("^FATAL Error|database has been invalidated")
Reply = tuple[Message, pa.Table | pa.RecordBatch | None]


@dataclass
class Stream:
    cursor: Cursor
    resources: ExitStack
    seconds_left: float | None
    schema: pa.Schema = None
    batches: pa.RecordBatchReader = None


class Session:
    def __init__(self, database: Database, id: str, timezone: str) -> None:
        self.id = id
        self.gone = False
        self._database, self._timezone = database, timezone
        self._cursor = database.cursor(timezone)
        self._streams: dict[int, Stream] = {}
        self._locked: set[str] = set()
        self._held: set[str] = set()
        self._failed = False
        # The memory that the open transaction's commit is held to, if any.
        self._for_commit = 0
        # In a transaction: the records as of just before it.
        self._records: dict[str, str] | None = None
        # While a request is served: its cursor, and when it must stop.
        self._busy: Cursor | None = None
        self._deadline: float | None = None
        self._interrupted = False

    def interrupt(self) -> None:
        self._interrupted = True

    def enforce(self) -> None:
        """Called again and again from another thread, because an interrupt between statements is lost."""
        if (cursor := self._busy) and self._must_stop():
            with suppress(duckdb.Error):
                cursor.interrupt()

    def serve(self, wire: Wire) -> None:
        while True:
            request, body = wire.receive()
            self._busy, self._deadline, self._interrupted = self._cursor, None, False
            for stream in request.pop("abandoned", ()):
                self._end_stream(stream)
            if body:
                request["parameters"] = unpack(body).to_pylist()[0]
            try:
                reply, data = self._answer(request.pop("op"), request)
            except Exception as error:
                reply, data = self._explain(error, request.get("sql", "")), None
                self._failed |= "stream" not in request
                self._end_stream(request.get("stream", 0))
            self._busy = None
            wire.send(reply, b"" if data is None else pack(data))

    def close(self) -> None:
        for stream in list(self._streams):
            self._end_stream(stream)
        self._cursor.close()
        self._database.locks.release(self._locked | self._held)
        shutil.rmtree(self._database.scratch / self.id, ignore_errors=True)

    def do_begin(self, tables: list[str], schemas: list[str], wait: bool) -> Reply:
        if not self._database.locks.acquire(set(tables), self._must_stop, wait):
            return {"busy": True}, None
        self._locked, self._failed = set(tables), False
        self._database.make_schemas(self._cursor, schemas)
        # Taken first, so that a table's version is never newer than the rows that the transaction sees.
        self._records = self._database.records
        self._cursor.begin()
        return {}, None

    def do_stored(self, names: list[str] | None) -> Reply:
        rows = self._database.records if self._records is None else self._records
        return {"rows": rows if names is None else {name: rows[name] for name in names if name in rows}}, None

    def do_hold(self, lock: str) -> Reply:
        self._database.locks.acquire({lock}, self._must_stop)
        self._held.add(lock)
        return {}, None

    def do_release(self, lock: str) -> Reply:
        self._held.remove(lock)
        self._database.locks.release({lock})
        return {}, None

    def do_inputs(self, sql: str) -> Reply:
        return {"tables": self._database.steadiness.inputs(self._cursor, sql)}, None

    def do_commit(self, changes: dict[str, str | None]) -> Reply:
        self._busy = None
        # DuckDB would roll back and say nothing.
        if self._failed:
            raise TidemillError("Nothing was saved, because an earlier statement of the transaction failed.")
        for name, text in changes.items():
            self._database.store(self._cursor, name, text)
        self._cursor.commit()
        self._database.committed(changes)
        return self._unlock()

    def do_rollback(self) -> Reply:
        self._busy = None
        with suppress(duckdb.TransactionException):  # a failed commit has ended it already
            self._cursor.rollback()
        return self._unlock()

    def do_execute(self, sql: str, data: Message, parameters: Parameters | None = None) -> Reply:
        self._database.guard.any_statement(self._cursor, sql)
        with (
            staged(self._cursor, data, self._database.scratch / self.id),
            self._database.flushing() if _is_large(data) else nullcontext(),
        ):
            counts = [self._change(statement, parameters) for statement in self._cursor.extract_statements(sql)]
        return {"counts": counts}, None

    def do_script(self, sql: str, parameters: Parameters | None = None) -> Reply:
        counts, end = [], 0
        for statement in self._cursor.extract_statements(sql):
            text = statement.query
            start = max(sql.find(text, end), end)
            end = start + len(text)
            # The script is one transaction already.
            if statement.type == duckdb.StatementType.TRANSACTION and words(text)[0] not in ("rollback", "abort"):
                continue
            self._database.guard.script(self._cursor, text)
            try:
                counts.append(
                    self._change(
                        self._cursor.extract_statements("\n" * sql.count("\n", 0, start) + text)[0], parameters
                    )
                )
            except duckdb.Error as error:
                first_line = sql.count("\n", 0, end - len(text.lstrip())) + 1
                self._failed = True
                return self._explain(error, sql, first_line), None
        return {"counts": counts}, None

    def do_query(self, sql: str, data: Message, parameters: Parameters | None = None) -> Reply:
        self._database.guard.any_statement(self._cursor, sql)
        with staged(self._cursor, data, self._database.scratch / self.id):
            return {}, results.exact(self._cursor, sql, parameters)[0].to_arrow_table()

    def do_rows(self, sql: str) -> Reply:
        """A few rows of text and numbers, for which Arrow would cost more than the query."""
        return {"rows": self._cursor.execute(sql).fetchall()}, None

    def do_columns(self, schema: str, name: str) -> Reply:
        """Without listing every table's. There are no rows if the name is odd, or what it names cannot be read."""
        if re.fullmatch(r"\w+\.\w+", f"{schema}.{name}"):
            with suppress(duckdb.CatalogException, duckdb.BinderException):
                return self.do_rows(f"select name, type from pragma_table_info('{quote(schema)}.{quote(name)}')")
        return {"rows": []}, None

    def do_read(
        self, stream: int, sql: str, data: Message, seconds: float | None, parameters: Parameters | None = None
    ) -> Reply:
        resources = ExitStack()
        cursor = self._busy = resources.enter_context(self._database.cursor(self._timezone))
        opened = self._streams[stream] = Stream(cursor, resources, seconds)
        self._deadline = None if seconds is None else time.monotonic() + seconds
        self._database.guard.read(cursor, sql)
        resources.enter_context(staged(cursor, data, self._database.scratch / self.id))
        cursor.execute("begin transaction read only")
        resources.enter_context(self._database.memory.working())  # its query goes on between fetches
        result, types = results.exact(cursor, sql, parameters)
        opened.batches = resources.enter_context(result.to_arrow_reader(CHUNK_ROWS))
        fields = zip(opened.batches.schema, types, strict=True)
        opened.schema = pa.schema(field.with_metadata({TYPE: kind}) for field, kind in fields)
        return self.do_fetch(stream)

    def do_fetch(self, stream: int) -> Reply:
        opened = self._streams[stream]
        self._busy = opened.cursor
        if opened.seconds_left is not None:
            self._deadline = self._deadline or time.monotonic() + opened.seconds_left
        batches: list[pa.RecordBatch] = []
        rows = size = 0
        for batch in opened.batches:
            batches.append(batch)
            rows, size = rows + batch.num_rows, size + batch.get_total_buffer_size()
            if rows >= BATCH_ROWS or size >= BATCH_BYTES:
                break
        else:
            self._end_stream(stream)
        if self._deadline:
            opened.seconds_left = self._deadline - time.monotonic()
        if batches:
            whole = pa.concat_batches(batches) if len(batches) > 1 else batches[0]
            batches = [pa.RecordBatch.from_arrays(whole.columns, schema=opened.schema)]
        return {"more": stream in self._streams}, pa.Table.from_batches(batches, opened.schema)

    def _answer(self, op: str, request: Message) -> Reply:
        files = [file for source in request.get("data", {}).values() if isinstance(source, list) for file in source]
        loaded, left = files if op == "execute" else None, self._for_commit if op == "commit" else 0
        with self._database.memory.working(request.get("sql", ""), loaded, left) as for_commit:
            reply: Reply = getattr(self, f"do_{op}")(**request)
        self._for_commit = 0 if op == "begin" else max(self._for_commit, for_commit)
        return reply

    def _must_stop(self) -> bool:
        return self.gone or self._interrupted or time.monotonic() > (self._deadline or float("inf"))

    def _unlock(self) -> Reply:
        self._database.locks.release(self._locked)
        self._locked, self._records = set(), None
        return {}, None

    def _end_stream(self, stream: int) -> None:
        if opened := self._streams.pop(stream, None):
            opened.cursor.interrupt()  # or closing it would wait for the rows that are being computed ahead
            opened.resources.close()

    def _change(self, statement: duckdb.Statement, parameters: Parameters | None) -> int | None:
        if self._must_stop():
            raise duckdb.InterruptException
        values = results.named(statement, parameters)
        if statement.type == duckdb.StatementType.SELECT:
            for _ in results.relation(self._cursor, statement.query, values).to_arrow_reader(CHUNK_ROWS):
                pass  # rows are computed only as they are fetched
            return None
        columns = [name for name, *_ in self._cursor.execute(statement, values).description or ()]
        return int(row[0]) if columns == ["Count"] and (row := self._cursor.fetchone()) else None

    def _explain(self, error: Exception, sql: str, first_line: int | None = None) -> Message:
        message = str(error)
        # A stream's errors come through Arrow, which keeps only their text.
        if isinstance(error, duckdb.FatalException) or BROKEN.search(message):
            self._database.broken = True
        elif isinstance(error, Forbidden):
            return {"error": message, "forbidden": True}
        elif self._interrupted:
            message = CANCELLED
        elif self._must_stop():
            message = TOO_SLOW
        elif "Out of Memory" in message:
            message = f"{message.partition(chr(10))[0]}\nNarrow the query, or raise {MEMORY}."
        parsed = SqlError.parse(message, sql)
        return {"error": parsed.problem, "line": parsed.line or first_line}


def _is_large(data: Message) -> bool:
    paths = (path for source in data.values() for path in ([source] if isinstance(source, str) else source))
    return sum(Path(path).stat().st_size for path in paths) >= WORTH_FLUSHING
