"""Runs a cache statement or a write in the calling process."""

from collections.abc import Callable
from datetime import UTC, datetime
from pkgutil import resolve_name

from tidemill.connectors.workspace import Workspace
from tidemill.spec.models import Model
from tidemill.spec.statements import plan
from tidemill.steps.context import Context, Listener
from tidemill.steps.order import Result, WorkOrder


def run_statement(
    sql: str, workspace: Workspace, listener: Listener, store: Callable[[dict[str, Model]], Workspace]
) -> Result:
    """`store` saves changed models, and returns the workspace at its new revision."""
    statement = plan(sql, workspace.models, {name: workspace.connection(name) for name in workspace.connection_data})
    if statement.models:
        workspace = store(statement.models)
    step, now = statement.step, datetime.now(UTC)
    order = WorkOrder(
        job_id=0,
        job="",
        run=0,
        trigger="manual",
        step=step.kind,
        position=0,
        attempt=1,
        kind=step.kind,
        definition=step.model_dump(mode="json", exclude_unset=True),
        timezone=workspace.timezone,
        slot=now,
        interval_start=now,
        interval_end=now,
    )
    context = Context(order, workspace, listener)
    with context.resources:
        result: Result = resolve_name(step.runner)(step, context)
    return result
