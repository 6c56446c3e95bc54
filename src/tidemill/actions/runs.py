"""Starting, cancelling and retrying runs."""

import hmac
from datetime import datetime, timedelta
from itertools import islice

from django.db import transaction
from django.utils import timezone

from tidemill.actions.actor import Actor
from tidemill.core.errors import BadInput, Conflict, NotFound, suggest
from tidemill.core.states import JobState, Status, Trigger
from tidemill.store.models import IdempotencyKey, Request, Role, Run, Workspace
from tidemill.store.queries.jobs import find_job, jobs_of
from tidemill.store.queries.runs import find_run
from tidemill.store.queries.usage import budget_of
from tidemill.store.requests import ask, pending_run, request_run
from tidemill.store.vault import digest, token_digest

MAX_BACKFILL = 10_000
KEY_LIFE = timedelta(days=1)


def refuse_if_held(workspace: Workspace) -> None:
    if (budget := budget_of(workspace)) and budget.spent:
        raise Conflict(str(budget.warning))


@transaction.atomic
def run_job(actor: Actor, workspace: Workspace, name: str, *, only: bool = False) -> Run:
    """If a run of the job is already waiting to start, that one is the answer."""
    actor.require(Role.ADMIN, workspace, "run a job")
    job = find_job(workspace, name)
    refuse_if_held(workspace)
    run = request_run(job, Trigger.MANUAL, actor.user, sets_off=not only)
    actor.audit(workspace, "run", name, f"run {run.id}")
    return run


@transaction.atomic
def run_job_once(actor: Actor, workspace: Workspace, name: str, key: str, *, only: bool = False) -> Run:
    """For a day, the same user's same key answers with the same run."""
    actor.require(Role.ADMIN, workspace, "run a job")
    IdempotencyKey.objects.filter(expires__lt=timezone.now()).delete()
    request = digest([workspace.id, name, only])
    if used := IdempotencyKey.objects.filter(user=actor.person(), key=key).first():
        if used.request != request:
            raise Conflict("This idempotency key was used for another request. Make a new one.")
        return find_run(workspace, used.run)
    run = run_job(actor, workspace, name, only=only)
    expires = timezone.now() + KEY_LIFE
    IdempotencyKey.objects.create(user=actor.person(), key=key, request=request, run=run.id, expires=expires)
    return run


@transaction.atomic
def run_by_webhook(workspace_name: str, name: str, secret: str) -> Run:
    """The secret is the only permission, and is good for nothing else."""
    workspace = Workspace.objects.filter(name=workspace_name).first()
    job = jobs_of(workspace).filter(name=name).first() if workspace else None
    if not (
        job and job.current.definition.get("webhook") and hmac.compare_digest(job.webhook_digest, token_digest(secret))
    ):
        raise NotFound("There is no such webhook, or the secret is wrong. `tidemill webhook JOB` makes a new one.")
    refuse_if_held(job.workspace)
    if job.state != JobState.ACTIVE:
        raise Conflict(f"{name} is {job.state}. Resume it first.")
    run = request_run(job, Trigger.WEBHOOK)
    Actor("webhook").audit(workspace, "run", name, f"run {run.id}")
    return run


@transaction.atomic
def cancel_run(actor: Actor, workspace: Workspace, run_id: int) -> Run:
    actor.require(Role.ADMIN, workspace, "cancel a run")
    run = find_run(workspace, run_id)
    if run.ended:
        raise Conflict(f"Run {run.id} has already ended ({run.status}).")
    cancel_runs(actor, workspace, [run.id])
    return run


@transaction.atomic
def cancel_runs(actor: Actor, workspace: Workspace, run_ids: list[int]) -> None:
    """Those of them that have not ended."""
    actor.require(Role.ADMIN, workspace, "cancel a run")
    runs = workspace.runs.filter(id__in=run_ids, ended=None)
    if found := dict(runs.values_list("id", "job__name")):
        runs.update(open=False)  # so that no later start collapses into one
        ask(Request.Kind.CANCEL, *found)
        actor.audit(workspace, "cancel", ", ".join(sorted(set(found.values()))), f"runs {', '.join(map(str, found))}")


@transaction.atomic
def retry_run(actor: Actor, workspace: Workspace, run_id: int, step: str | None = None) -> Run:
    """Of one step and its dependants, or else of all that did not succeed."""
    actor.require(Role.ADMIN, workspace, "retry a run")
    run = find_run(workspace, run_id)
    refuse_if_held(workspace)
    afresh = f"Start a new run of {run.job.name} instead."
    if run.job.removed:
        raise Conflict(f"{run.job.name} is no longer in the project, so its runs cannot be retried.")
    if run.refetched_by:
        raise Conflict(f"Run {run.refetched_by} has taken the place of run {run.id}. Retry that one.")
    if not run.ended:
        raise Conflict(f"Run {run.id} is still {run.status}. Wait for it to end, or cancel it.")
    if run.started is None and run.status != Status.FAILED:
        raise Conflict(f"Run {run.id} never started, so there is nothing to retry. {afresh}")
    if step is None and run.status not in (Status.FAILED, Status.CANCELLED):
        raise Conflict(f"Nothing failed in run {run.id}. {afresh}")
    if step is not None and step not in (names := [planned.name for planned in run.version.plan.steps]):
        raise NotFound(f"Run {run.id} has no step named '{step}'. {suggest(step, names)}")
    ask(Request.Kind.RETRY, run.id, step=step)
    actor.audit(workspace, "retry", run.job.name, f"run {run.id} {step or ''}".strip())
    return run


@transaction.atomic
def backfill(actor: Actor, workspace: Workspace, name: str, first: datetime, last: datetime) -> list[Run]:
    """Queues a run for each past slot from one instant to another, both included."""
    actor.require(Role.ADMIN, workspace, "backfill a job")
    job = find_job(workspace, name)
    refuse_if_held(workspace)
    if (schedule := job.current.plan.schedule) is None:
        raise BadInput(f"{name} has no cron, so it has no slots to backfill. Give it one; you can keep it paused.")
    slots = schedule.between(first - timedelta(microseconds=1), min(last, timezone.now()))
    runs = [
        pending_run(job, Trigger.BACKFILL, actor.user, slot, open=False) for slot in islice(slots, MAX_BACKFILL + 1)
    ]
    if not runs:
        raise BadInput(f"{name} has no past slot in that range. It runs: {schedule.words}.")
    if len(runs) > MAX_BACKFILL:
        raise BadInput(f"That range has over {MAX_BACKFILL:,} slots. Backfill it in parts.")
    Run.objects.bulk_create(runs)
    ask(Request.Kind.RUN, *(run.id for run in runs))
    actor.audit(workspace, "backfill", name, f"runs {runs[0].id} to {runs[-1].id}")
    return runs


@transaction.atomic
def cancel_backfill(actor: Actor, workspace: Workspace, name: str) -> list[Run]:
    actor.require(Role.ADMIN, workspace, "cancel a backfill")
    job = find_job(workspace, name)
    if not (runs := list(job.runs.filter(ended=None, trigger=Trigger.BACKFILL).order_by("id"))):
        raise Conflict(f"{name} has no backfill under way.")
    cancel_runs(actor, workspace, [run.id for run in runs])
    return runs
