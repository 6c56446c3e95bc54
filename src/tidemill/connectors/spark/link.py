"""One session on a Spark Connect server."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import chain
from typing import Any
from uuid import uuid4

import grpc
import pyarrow as pa

from tidemill.connectors.arrow import empty_batch
from tidemill.connectors.spark import transfer
from tidemill.connectors.spark.channel import headers, open_channel
from tidemill.connectors.spark.messages import INTERRUPT_ONE, MESSAGES, SERVICE
from tidemill.core.errors import Interrupted, TidemillError, Unreachable
from tidemill.spec.connections.databases import Spark
from tidemill.warehouse.arrow import pack, rows
from tidemill.warehouse.protocol import CANCELLED, TOO_SLOW, SqlError

# Seconds, for a request that runs no query.
PATIENCE = 30
COMMAND = re.compile(r"\s*(show|describe|create|alter|drop)\b", re.IGNORECASE)
PLACE = re.compile(r"; line (\d+) pos \d+|\(line (\d+), pos\w* \d+\)")
# What follows the message: a copy of the SQL, the plan, or a stack.
APPENDIX = re.compile(r" SQLSTATE: \w+|\n+== SQL|; line \d+ pos|\n\tat ")


class Link:
    def __init__(self, name: str, definition: Spark, timezone: str, guarded: bool) -> None:
        self._name, self._headers = name, headers(definition)
        self._channel = open_channel(name, definition, guarded)
        self.session, self.user = str(uuid4()), definition.options.get("user_id", "tidemill")
        self._running: set[str] = set()
        self._seen = ""
        # Set by a cancel, so that one which falls between two statements stops the second.
        self.halted = self._tidying = False
        pairs = [{"key": "spark.sql.session.timeZone", "value": timezone}]
        try:
            self._seen = self._call("Config", operation={"set": {"pairs": pairs}}).server_side_session_id
        except TidemillError:
            self._channel.close()
            raise

    def select(self, sql: str, limit: timedelta | None = None) -> pa.RecordBatchReader:
        """Runs any statement. Its rows come as they are read."""
        relation = {"sql": {"query": sql}}
        # As a command, it is answered even while other jobs take all of the cluster's cores.
        plan = {"command": {"sql_command": {"input": relation}}} if COMMAND.match(sql) else {"root": relation}
        parts = self._execute(plan, sql, limit)
        first = next(parts, pa.table({}))
        batches = (batch for part in chain([first], parts) for batch in part.to_batches())
        return pa.RecordBatchReader.from_batches(first.schema, batches)

    def run(self, sql: str) -> pa.Table:
        return self.select(sql).read_all()

    def rows(self, sql: str) -> list[Sequence[Any]]:
        return list(rows(self.run(sql)))

    def offer(self, name: str, data: pa.Table) -> None:
        """Makes a temporary view of rows that fit in one message."""
        whole = data.combine_chunks().to_batches() or [empty_batch(data.schema)]
        relation = {"local_relation": {"data": pack(whole[0] if len(whole) == 1 else data).to_pybytes()}}
        list(self._execute({"command": {"create_dataframe_view": {"input": relation, "name": name, "replace": True}}}))

    @contextmanager
    def tidying(self) -> Iterator[None]:
        """For statements that should run after a cancel too, and may fail."""
        self._tidying = True
        try:
            with suppress(TidemillError):
                yield
        finally:
            self._tidying = False

    def cancel(self) -> None:
        self.halted = True
        # Repeatedly, since a statement may still be on its way to the server.
        running, deadline = set(self._running), time.monotonic() + 2
        with suppress(TidemillError):
            while time.monotonic() < deadline and (running := running & self._running):
                for operation in running:
                    self._call("Interrupt", interrupt_type=INTERRUPT_ONE, operation_id=operation)
                time.sleep(0.02)

    def release(self, session: str, user: str) -> None:
        """Stops a session's queries. The server then refuses all that its client asks."""
        self._call("ReleaseSession", session_id=session, user_context={"user_id": user})

    def close(self) -> None:
        with suppress(TidemillError):
            self.release(self.session, self.user)
        self._channel.close()

    def _execute(self, plan: dict[str, Any], sql: str = "", limit: timedelta | None = None) -> Iterator[pa.Table]:
        self._running.add(operation := str(uuid4()))
        if self.halted and not self._tidying:
            self._running.discard(operation)
            raise SqlError(CANCELLED)
        known = {"client_observed_server_side_session_id": self._seen} if self._seen else {}
        request = self._request("ExecutePlan", plan=plan, operation_id=operation, client_type="tidemill", **known)
        decode, over = MESSAGES["ExecutePlanResponse"].FromString, False
        try:
            with self._errors(sql, late=SqlError(TOO_SLOW)):
                send: Any = self._channel.unary_stream(f"{SERVICE}/ExecutePlan", response_deserializer=decode)
                responses = send(request, timeout=limit.total_seconds() if limit else None, metadata=self._headers)
                for response in responses:
                    if data := response.arrow_batch.data or response.sql_command_result.relation.local_relation.data:
                        yield transfer.outgoing(data)
            over = True
        finally:
            self._running.discard(operation)
            if not over:  # Spark carries on with a query whose reader has left
                with suppress(TidemillError):
                    self._call("Interrupt", interrupt_type=INTERRUPT_ONE, operation_id=operation)

    def _call(self, method: str, **fields: Any) -> Any:
        decode = MESSAGES[f"{method}Response"].FromString
        with self._errors("", late=Unreachable(f"'{self._name}' did not answer in {PATIENCE} seconds.")):
            send: Any = self._channel.unary_unary(f"{SERVICE}/{method}", response_deserializer=decode)
            return send(self._request(method, **fields), timeout=PATIENCE, metadata=self._headers)

    def _request(self, method: str, **fields: Any) -> bytes:
        own = {"session_id": self.session, "user_context": {"user_id": self.user}}
        return bytes(MESSAGES[f"{method}Request"](**own | fields).SerializeToString())

    @contextmanager
    def _errors(self, sql: str, late: TidemillError) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if "closed channel" not in str(error).lower():
                raise
            raise SqlError(CANCELLED) from None
        except grpc.RpcError as error:
            code, text = error.code().name, (error.details() or "").strip()
            if code == "DEADLINE_EXCEEDED":
                raise late from None
            if code in ("UNAUTHENTICATED", "PERMISSION_DENIED"):
                raise TidemillError(f"'{self._name}' refused: {text.rstrip('.')}. Check its token.") from None
            if not self._seen and code != "INTERNAL":
                cause = text.rpartition("last error: ")[2].rstrip(".")
                raise Unreachable(f"'{self._name}' did not answer: {cause}. Check that Spark Connect is up.") from None
            if code == "UNAVAILABLE" or text.startswith(("[INVALID_HANDLE.SESSION", "[INVALID_CURSOR.DISCONNECTED")):
                raise Interrupted(f"'{self._name}' went away in the middle of this work.") from None
            if code == "CANCELLED" or text.startswith(("[OPERATION_CANCELED]", "[SPARK_JOB_CANCELLED]")):
                raise SqlError(CANCELLED) from None
            place = PLACE.search(text)
            raise SqlError(APPENDIX.split(text)[0], int(place[1] or place[2]) if place else None, sql) from None
