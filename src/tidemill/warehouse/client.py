"""A session on the embedded warehouse, from any local process."""

import itertools
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from tidemill.core.errors import Forbidden, Interrupted, TidemillError
from tidemill.warehouse import launch
from tidemill.warehouse.arrow import as_row, pack, unpack
from tidemill.warehouse.base import SqlWarehouse
from tidemill.warehouse.protocol import Data, Parameters, SqlError, Table, literal
from tidemill.warehouse.wire import Message


class DuckDBWarehouse(SqlWarehouse):
    dialect = "duckdb"

    def __init__(self, address: launch.Address, timezone: str) -> None:
        super().__init__()
        self._address = address
        self._wire, reply = launch.connect(address, {"op": "hello", "timezone": timezone})
        if "error" in reply:
            self._wire.close()
            raise TidemillError(reply["error"])
        self._id: str = reply["session"]
        self._streams = itertools.count(1)
        self._abandoned: list[int] = []

    def query(self, sql: str, parameters: Parameters | None = None, *, data: Data | None = None) -> pa.Table:
        return unpack(self._call("query", parameters, sql=sql, data=self._offer(data))[1])

    def rows(self, sql: str) -> list[Sequence[Any]]:
        return list(self._call("rows", sql=sql)[0]["rows"])

    def columns(self, table: Table) -> dict[str, str] | None:
        found = self.rows(
            f"""select column_name, data_type from duckdb_columns() where database_name = current_database()
            and lower(schema_name) = lower({literal(table.schema)}) and lower(table_name) = lower({literal(table.name)})
            order by column_index"""
        )
        return {row[0]: row[1] for row in found} or None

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
        return pa.RecordBatchReader.from_batches(first.schema, self._batches(stream, first, reply["more"]))

    def _batches(self, stream: int, first: pa.Table, more: bool) -> Iterator[pa.RecordBatch]:
        try:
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

    def _begin(self, tables: Sequence[Table], schemas: Sequence[str]) -> None:
        self._call("begin", tables=[str(table).lower() for table in tables], schemas=schemas)

    def _commit(self) -> None:
        self._call("commit")

    def _rollback(self) -> None:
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
