"""Trying SQL out before it is saved. It is no run, and nothing that it changes is kept."""

from contextlib import closing, suppress
from datetime import timedelta
from threading import Timer

from django.utils import timezone
lazy import pyarrow as pa

from tidemill.actions.actor import Actor
from tidemill.actions.connections import preview_table
from tidemill.actions.runs import refuse_if_held
from tidemill.core.errors import BadInput
from tidemill.core.words import counted
from tidemill.spec import statements
from tidemill.spec.models import READ_ONLY_KINDS
from tidemill.store.models import Role, Workspace
from tidemill.store.runtime import runtime_of
lazy from tidemill.warehouse.protocol import Parameters, Warehouse

LIMIT = timedelta(seconds=30)
# The engines that can take a script back.
UNDOING = ("duckdb", "postgres")


class _Undo(Exception):
    pass


def try_sql(actor: Actor, workspace: Workspace, sql: str, connection: str, rows: int) -> pa.Table | str:
    """The first rows of a SELECT. Of other statements, what they would have done."""
    actor.require(Role.ADMIN, workspace, "test SQL")
    if not sql.strip():
        raise BadInput("There is no SQL to test yet.")
    runtime, now = runtime_of(workspace), timezone.now()
    if runtime.connection(connection).kind in READ_ONLY_KINDS:
        return preview_table(actor, workspace, connection, "test", {"query": sql}, rows)
    parameters = {"slot": now, "interval_start": now, "interval_end": now}
    with runtime.masking(), closing(runtime.warehouse(connection)) as warehouse:
        (timer := Timer(LIMIT.total_seconds(), warehouse.interrupt)).start()
        try:
            if statements.classify(sql, warehouse.dialect) == "read":
                return _first_rows(warehouse.read(sql, parameters), rows)
            refuse_if_held(workspace)
            actor.audit(workspace, "test SQL", connection, runtime.mask(sql))
            return _rehearse(warehouse, sql, parameters)
        except Exception:
            if timer.finished.is_set():
                raise BadInput(f"A test stops after {LIMIT.seconds} seconds. Save it and run the job.") from None
            raise
        finally:
            timer.cancel()


def _first_rows(reader: pa.RecordBatchReader, rows: int) -> pa.Table:
    batches = []
    for batch in reader:
        batches.append(batch.slice(0, rows))
        if (rows := rows - len(batch)) <= 0:
            break
    return pa.Table.from_batches(batches, reader.schema)


def _rehearse(warehouse: Warehouse, sql: str, parameters: Parameters) -> str:
    if warehouse.dialect not in UNDOING:
        raise BadInput("This connection cannot take a change back, so only a SELECT can be tested on it.")
    with suppress(_Undo), warehouse.transaction():
        changed = warehouse.script(sql, parameters)
        raise _Undo
    effect = "" if changed is None else f" and would change {counted(changed, 'row')}"
    return f"It works{effect}. Nothing was kept."
