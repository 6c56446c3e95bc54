"""A session on the embedded warehouse, from any local process."""

import itertools
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from tidemill.core.errors import Forbidden, Interrupted, TidemillError
from tidemill.warehouse import launch
from tidemill.warehouse.arrow import as_row, pack, unpack
from tidemill.warehouse.base import SqlWarehouse
from tidemill.warehouse.protocol import Busy, Data, Parameters, SqlError, Table, literal
from tidemill.warehouse.records import overlaid
from tidemill.warehouse.wire import Message


class DuckDBWarehouse(SqlWarehouse):
    dialect = "duckdb"
    temp_schema = "temp"
    sees_all_writes = True

    def __init__(self, address: launch.Address, timezone: str) -> None:
        super().__init__("this workspace", str(address.database))
        self._address = address
        self._wire, reply = launch.connect(address, {"op": "hello", "timezone": timezone})
        if "error" in reply:
            self._wire.close()
            raise TidemillError(reply["error"])
        self._id: str = reply["session"]
        self._streams = itertools.count(1)
        self._abandoned: list[int] = []
        # The open transaction's changes to the records, which travel with its commit.
        self._changes: dict[str, str | None] = {}

    def _query(self, sql: str, parameters: Parameters | None, data: Data | None) -> pa.Table:
        return unpack(self._call("query", parameters, sql=sql, data=self._offer(data))[1])

    def rows(self, sql: str) -> list[Sequence[Any]]:
        return list(self._call("rows", sql=sql)[0]["rows"])

    def stored(self, names: list[str] | None) -> dict[str, str]:
        changes = {name: text for name, text in self._changes.items() if names is None or name in names}
        return overlaid(self._call("stored", names=names)[0]["rows"], changes)

    def columns(self, table: Table) -> dict[str, str] | None:
        if found := self._call("columns", schema=table.schema, name=table.name)[0]["rows"]:
            return dict(found)
        place = "database_name = 'temp'"
        if table.schema != self.temp_schema:
            place = f"database_name = current_database() and lower(schema_name) = lower({literal(table.schema)})"
        found = self.rows(
            f"""select column_name, data_type from duckdb_columns()
            where {place} and lower(table_name) = lower({literal(table.name)}) order by column_index"""
        )
        return {row[0]: row[1] for row in found} or None

    def objects(self) -> dict[str, str]:
        listings = (
            f"select lower(schema_name || '.' || {kind}_name), '{kind}' from duckdb_{kind}s() "
            "where database_name = current_database()"
            for kind in ("table", "view")
        )
        return {row[0]: row[1] for row in self.rows(" union all ".join(listings))}

    def unchanging_inputs(self, sql: str) -> list[str] | None:
        tables: list[str] | None = self._call("inputs", sql=sql)[0]["tables"]
        return tables

    @contextmanager
    def holding(self, lock: str) -> Iterator[None]:
        self._call("hold", lock=lock)
        try:
            yield
        finally:
            self._call("release", lock=lock)

    def put_view(self, table: Table, sql: str, present: str | None) -> None:
        self._put("view", table, sql, present)

    @contextmanager
    def put_table(
        self, table: Table, sql: str, present: str | None, index: Sequence[str], data: Data | None
    ) -> Iterator[tuple[Table, int]]:
        # Others see the old table until the commit. Sorted rows serve DuckDB better than an index would.
        yield table, self._put("table", table, sql, present, data)

    def drop(self, table: Table, present: str) -> None:
        self.execute(f"drop {present} if exists {table.sql}")

    def _put(self, kind: str, table: Table, sql: str, present: str | None, data: Data | None = None) -> int:
        if present and present != kind:
            self.drop(table, present)
        return self.execute(f"create {'or replace ' if present else ''}{kind} {table.sql} as {sql}", data=data)

    def interrupt(self) -> None:
        if wire := self._address.dial():
            with wire.socket, suppress(EOFError, OSError):
                wire.send({"op": "interrupt", "session": self._id})
                wire.receive()

    def close(self) -> None:
        self._wire.close()

    def _read(self, sql: str, parameters: Parameters | None, data: Data | None) -> pa.RecordBatchReader:
        stream, seconds = next(self._streams), self._read_limit and self._read_limit.total_seconds()
        reply, body = self._call("read", parameters, stream=stream, sql=sql, data=self._offer(data), seconds=seconds)
        first = unpack(body)
        next(batches := self._batches(stream, first, reply["more"]))
        return pa.RecordBatchReader.from_batches(first.schema, batches)

    def _batches(self, stream: int, first: pa.Table, more: bool) -> Iterator[pa.RecordBatch]:
        try:
            yield None  # once started, it ends its stream even if nobody reads it
            yield from first.to_batches()
            while more:
                reply, body = self._call("fetch", stream=stream)
                more = reply["more"]
                yield from unpack(body).to_batches()
        finally:
            if more:  # this may be the garbage collector, in the middle of another call
                self._abandoned.append(stream)

    def _execute(self, sql: str, parameters: Parameters | None, data: Data | None) -> list[int | None]:
        return list(self._call("execute", parameters, sql=sql, data=self._offer(data))[0]["counts"])

    def _script(self, sql: str, parameters: Parameters | None) -> list[int | None]:
        return list(self._call("script", parameters, sql=sql)[0]["counts"])

    def _store(self, name: str, text: str | None) -> None:
        self._changes[name] = text

    def _begin(self, locks: Sequence[str], schemas: Sequence[str], wait: bool) -> None:
        if self._call("begin", tables=locks, schemas=schemas, wait=wait)[0]:
            raise Busy

    def _commit(self) -> None:
        changes, self._changes = self._changes, {}
        self._call("commit", changes=changes)

    def _rollback(self) -> None:
        self._changes = {}
        with suppress(Interrupted):
            self._call("rollback")

    def _offer(self, data: Data | None) -> Message:
        return {
            name: self._spool(source)
            if isinstance(source, pa.Table | pa.RecordBatchReader)
            else [str(Path(path).absolute()) for path in source]
            for name, source in (data or {}).items()
        }

    def _spool(self, source: pa.Table | pa.RecordBatchReader) -> str:
        folder = self._address.scratch.absolute() / self._id
        folder.mkdir(exist_ok=True)
        path = str(folder / secrets.token_hex(12))
        with pa.OSFile(path, "wb") as file, pa.ipc.new_stream(file, source.schema) as writer:
            for batch in source.to_batches(65_536) if isinstance(source, pa.Table) else source:
                writer.write(batch)
        return path

    def _call(self, op: str, parameters: Parameters | None = None, **request: Any) -> tuple[Message, bytearray]:
        sql = request.get("sql", "")
        named = {name: value for name, value in (parameters or {}).items() if f"${name}".lower() in sql.lower()}
        values = pack(as_row(named)) if named else b""
        abandoned, self._abandoned = self._abandoned, []
        try:
            self._wire.send({"op": op, "abandoned": abandoned, **request}, values)
            reply, body = self._wire.receive()
        except BaseException as error:
            self.close()  # an answer is still owed, so the session cannot go on
            if isinstance(error, EOFError | OSError):
                raise Interrupted("The warehouse stopped in the middle of this work.") from None
            raise
        if "error" in reply:
            raise Forbidden(reply["error"]) if "forbidden" in reply else SqlError(reply["error"], reply["line"], sql)
        return reply, body
