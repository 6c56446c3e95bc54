"""SQL that people type, at any door. A read is answered at once; all else becomes a model run."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Self

from django.db import transaction
lazy import pyarrow as pa

from tidemill.actions.actor import Actor
from tidemill.actions.runs import cancel_runs, refuse_if_held
from tidemill.core.errors import BadInput, Interrupted, TidemillError
from tidemill.core.plan import Plan
from tidemill.core.states import GOOD, Status
from tidemill.core.words import counted
from tidemill.spec import statements, syntax
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.store.model_runs import queue_model_run
from tidemill.store.models import Role, Run, Workspace
from tidemill.store.runtime import runtime_of
lazy from tidemill.actions.definitions import find_item, save_definition
lazy from tidemill.spec.models import Model
lazy from tidemill.spec.outlines import Outliner, preview
lazy from tidemill.spec.plans import step_plan
lazy from tidemill.warehouse.protocol import Warehouse

READ_LIMIT = timedelta(minutes=10)
RUN_LIMIT = timedelta(hours=24)
MAX_LENGTH = 1_000_000
LONGEST_POLL = 0.1
# DuckDB would list only its default schema, where Tidemill keeps nothing.
SHOW_TABLES = re.compile(r"show\s+tables\s*;?", re.IGNORECASE)
ALL_TABLES = """
    select table_schema || '.' || table_name as name from information_schema.tables
    where table_schema not in ('information_schema', 'pg_catalog') and substr(table_schema, 1, 9) <> '_tidemill'
    order by 1"""


class Cancelled(TidemillError):
    pass


@dataclass
class Done:
    """What a model run answers with, in the place of rows."""

    run: int
    status: Status
    rows: int | None
    detail: str
    warnings: list[str]

    @property
    def words(self) -> str:
        rows = "" if self.rows is None else counted(self.rows, "row")
        return " · ".join(filter(None, [f"Run {self.run} {self.status}", rows, self.detail]))


class SqlSession:
    """A door that lasts sets `actor` and `workspace` afresh before each statement."""

    def __init__(self, actor: Actor, workspace: Workspace, connection: str = WAREHOUSE) -> None:
        self.actor, self.workspace, self._connection = actor, workspace, connection
        self._warehouse: Warehouse | None = None
        self._revision = workspace.revision
        self._cancelled = False

    @property
    def dialect(self) -> str:
        return syntax.dialect_of(runtime_of(self.workspace).connection(self._connection))

    def execute(self, sql: str) -> pa.RecordBatchReader | Run:
        """The rows, which last as long as the session, or else a run to `wait` for."""
        if len(sql) > MAX_LENGTH:
            raise BadInput(f"The SQL is over {MAX_LENGTH:,} characters. Load data with a sync instead.")
        self._cancelled = False
        if statements.classify(sql, self.dialect) == "read":
            return self.read(sql)
        return self._start(sql)

    def wait(self, run: Run) -> Done:
        """Raises the run's error, if it does not succeed."""
        pause, asked = 0.002, False
        while Run.objects.filter(id=run.id, ended=None).exists():
            if self._cancelled and not asked:
                asked = True
                cancel_runs(self.actor, self.workspace, [run.id])
            time.sleep(pause := min(pause * 1.2, LONGEST_POLL))
        run.refresh_from_db()
        if run.status == Status.CANCELLED:
            raise Cancelled(f"Run {run.id} was cancelled.")
        step = run.steps.first()
        if run.status not in GOOD or step is None:
            raise TidemillError(f"{(step and step.error) or run.error or run.reason}\nThis was run {run.id}.")
        return Done(run.id, Status(run.status), run.rows, step.detail, run.warnings)

    def cancel(self) -> None:
        """Stops the read, or the run that is waited for. May be called from another thread."""
        self._cancelled = True
        self.interrupt()

    def interrupt(self) -> None:
        """Like `cancel`, but a run carries on."""
        if warehouse := self._warehouse:
            warehouse.interrupt()

    def close(self) -> None:
        """It opens again with the next read."""
        warehouse, self._warehouse = self._warehouse, None
        if warehouse:
            warehouse.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, sql: str) -> pa.RecordBatchReader:
        """Refuses all but a SELECT."""
        if self._connection != WAREHOUSE:
            self.actor.require(Role.ADMIN, self.workspace, "read another connection than the warehouse")
        self.actor.require(Role.MEMBER, self.workspace, "query the warehouse")
        if SHOW_TABLES.fullmatch(sql.strip()) and self.dialect in ("duckdb", "postgres"):
            sql = ALL_TABLES
        with (runtime := runtime_of(self.workspace)).masking():
            rows = self._read(sql)

        def batches() -> Iterator[pa.RecordBatch]:
            with runtime.masking():
                yield from rows

        return rows.from_batches(rows.schema, batches())

    def _read(self, sql: str) -> pa.RecordBatchReader:
        if self._warehouse:
            if self._revision != self.workspace.revision:
                # Opening a session brings the models up to date. Ours stays, for the rows still being read.
                runtime_of(self.workspace).warehouse(self._connection).close()
                self._revision = self.workspace.revision
            with suppress(Interrupted):
                return self._warehouse.read(sql)
            self.close()
        self._warehouse = runtime_of(self.workspace).warehouse(self._connection)
        self._revision = self.workspace.revision
        self._warehouse.limit_reads(READ_LIMIT)
        return self._warehouse.read(sql)

    def _start(self, sql: str) -> Run:
        actor, workspace = self.actor, self.workspace
        actor.require(Role.ADMIN, workspace, "change data or caches. Members can only SELECT")
        refuse_if_held(workspace)
        runtime = runtime_of(workspace)
        connections = {name: runtime.connection(name) for name in runtime.connection_data}
        statement = statements.plan(sql, runtime.models, connections, self._connection)
        for name, model in statement.models.items():
            self._set_cache(name, model)
        step, shown = statement.step, runtime.mask(sql)
        outline = Outliner(runtime.models).outline({step.kind: step})
        outline = replace(outline, sql=preview(shown), title=runtime.mask(statement.title), door=actor.door)
        planned = replace(step_plan(step.kind, step), summary=outline.title)
        plan = Plan((planned,), runtime.timezone, timeout=RUN_LIMIT, suspend_after=0, ad_hoc=True)
        with transaction.atomic():
            run = queue_model_run(workspace, actor.user, shown, plan, outline)
            actor.audit(workspace, "run SQL", outline.title, f"run {run.id}")
        return run

    def _set_cache(self, name: str, model: Model) -> None:
        definition, stamp = find_item(self.workspace, "model", name)
        changed = {key: value for key, value in definition.items() if key != "cache"}
        if model.cache:
            changed["cache"] = model.cache.written()
        save_definition(self.actor, self.workspace, "model", name, changed, stamp)
