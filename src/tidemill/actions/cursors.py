"""Where each table of a sync stands, and moving it by hand."""

from tidemill.actions.actor import Actor
from tidemill.core.errors import BadInput, NotFound, suggest
from tidemill.store.models import Role, Workspace
from tidemill.store.queries.jobs import find_job
from tidemill.store.runtime import runtime_of
lazy from tidemill.spec.sync import FetchStep
lazy from tidemill.steps.sync import manage
lazy from tidemill.steps.sync.position import Position


def view_cursors(actor: Actor, workspace: Workspace, job: str, table: str | None = None) -> list[Position]:
    """One for each table and destination."""
    actor.require(Role.MEMBER, workspace, "see a cursor")
    steps = _fetches(workspace, job).values() if table is None else [_fetch(workspace, job, table)]
    with (runtime := runtime_of(workspace)).masking():
        return [position for step in steps for position in manage.view_cursor(runtime, step)]


def set_cursor(actor: Actor, workspace: Workspace, job: str, table: str, value: str) -> list[Position]:
    actor.require(Role.ADMIN, workspace, "set a cursor")
    with (runtime := runtime_of(workspace)).masking():
        manage.set_cursor(runtime, _fetch(workspace, job, table), value)
    actor.audit(workspace, "set cursor", job, f"{table}: {value}")
    return view_cursors(actor, workspace, job, table)


def reset_cursor(actor: Actor, workspace: Workspace, job: str, table: str, *, rebuild: bool = False) -> list[Position]:
    actor.require(Role.ADMIN, workspace, "reset a cursor")
    with (runtime := runtime_of(workspace)).masking():
        manage.reset_cursor(runtime, _fetch(workspace, job, table), rebuild=rebuild)
    actor.audit(workspace, "reset cursor", job, f"{table}, with a rebuild" if rebuild else table)
    return view_cursors(actor, workspace, job, table)


def _fetches(workspace: Workspace, job: str) -> dict[str, FetchStep]:
    planned = find_job(workspace, job).current.plan.steps
    if not (steps := [FetchStep.model_validate(step.definition) for step in planned if step.kind == FetchStep.kind]):
        raise BadInput(f"{job} is not a sync, so it has no cursors.")
    return {step.name: step for step in steps}


def _fetch(workspace: Workspace, job: str, table: str) -> FetchStep:
    if table not in (steps := _fetches(workspace, job)):
        raise NotFound(f"{job} has no table named '{table}'. {suggest(table, steps)}")
    return steps[table]
