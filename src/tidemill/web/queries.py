"""SQL typed into a page. It runs beside the web server's few threads, and its first rows are kept for paging."""

import logging
import secrets
import threading
from collections.abc import Iterator
from datetime import datetime
from tempfile import TemporaryFile
from typing import IO

from django.db import connection as state
from django.utils import timezone
lazy import pyarrow as pa

from tidemill.actions.actor import Actor
from tidemill.actions.sql import Done, SqlSession
from tidemill.core.errors import BadInput, Conflict, TidemillError
from tidemill.store.database import current_home
from tidemill.store.models import Run, Workspace
from tidemill.store.runtime import runtime_of
lazy from tidemill.steps.deliver.formats import write_csv
lazy from tidemill.steps.deliver.sections import Section

log = logging.getLogger(__name__)

MOST_ROWS, MOST_BYTES = 10_000, 16_000_000
LARGEST_DOWNLOAD = 1_000_000_000
# For each user.
MOST_AT_ONCE, MOST_KEPT = 4, 4
CANCEL_TRIES = 50


class Query:
    def __init__(
        self, actor: Actor, workspace: Workspace, connection: str, sql: str, *, reads_only: bool = False
    ) -> None:
        self.id = secrets.token_hex(8)
        self.actor, self.workspace, self.connection, self.sql = actor, workspace, connection, sql
        self.started = timezone.now()
        self.ended: datetime | None = None
        self.rows: pa.Table | None = None
        # It has more rows than were kept.
        self.cut = self.cancelled = False
        self.run: int | None = None
        self.done: Done | None = None
        self.error = ""
        self.line: int | None = None
        self._session = SqlSession(actor, workspace, connection)
        self._thread = threading.Thread(target=self._work, args=[reads_only], name="query", daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> bool:
        self._thread.join(seconds)
        return self.ended is not None

    def cancel(self) -> None:
        """Again and again, since a statement that has not yet reached the warehouse does not hear it."""
        self.cancelled = self.cancelled or self.ended is None
        for _ in range(CANCEL_TRIES):
            if self.wait(0.1):
                break
            self._session.cancel()

    def _work(self, reads_only: bool) -> None:
        try:
            with runtime_of(self.workspace).masking(), self._session as session:
                if isinstance(result := (session.read if reads_only else session.execute)(self.sql), Run):
                    self.run = result.id
                    self.done = session.wait(result)
                else:
                    self._keep(result)
        except TidemillError as error:
            self.error, self.line = str(error), getattr(error, "line", None)
        except Exception:
            log.exception("A query failed")
            self.error = "Tidemill could not finish this query. Its log says why."
        finally:
            state.close()
            self.ended = timezone.now()

    def _keep(self, reader: pa.RecordBatchReader) -> None:
        batches, rows, size = [], 0, 0
        for batch in reader:
            fit = min(MOST_ROWS - rows, max((MOST_BYTES - size) * batch.num_rows // (batch.nbytes or 1), int(not rows)))
            # A slice would keep the whole batch alive.
            batches.append(kept := pa.concat_batches([batch.slice(0, fit)]))
            rows, size, self.cut = rows + kept.num_rows, size + kept.nbytes, fit < batch.num_rows
            if self.cut:
                break
        self.rows = pa.Table.from_batches(batches, reader.schema)

    def as_csv(self, actor: Actor, workspace: Workspace) -> IO[bytes]:
        """Every row: a result that was cut is read again. The caller closes the file."""
        if self.rows is None:
            raise Conflict("This query has no rows to download.")
        file = TemporaryFile(dir=current_home().state)  # noqa: SIM115

        def bound(rows: int) -> None:
            if file.tell() > LARGEST_DOWNLOAD:
                raise BadInput(f"The result is over {LARGEST_DOWNLOAD // 10**9} GB. Narrow it, or make it a delivery.")

        with runtime_of(workspace).masking(), SqlSession(actor, workspace, self.connection) as session:
            reader = session.read(self.sql) if self.cut else self.rows.to_reader()
            write_csv(Section("the result", reader, bound), file, lambda warning: None)
        file.seek(0)
        return file


_queries: list[Query] = []
_lock = threading.Lock()


def start_query(actor: Actor, workspace: Workspace, connection: str, sql: str) -> Query:
    with _lock:
        if sum(not each.ended for each in _of(actor)) >= MOST_AT_ONCE:
            raise Conflict(f"You have {MOST_AT_ONCE} queries running. Cancel one in History, or wait for it.")
        for old in [each for each in _of(actor) if each.ended][: 1 - MOST_KEPT]:
            _queries.remove(old)
        _queries.append(query := Query(actor, workspace, connection, sql))
    return query


def own_queries(actor: Actor, workspace: Workspace) -> dict[str, Query]:
    with _lock:
        return {each.id: each for each in _of(actor) if each.workspace == workspace}


def _of(actor: Actor) -> Iterator[Query]:
    return (each for each in _queries if each.actor.user == actor.user)
