"""Pausing, resuming and deleting jobs, and their webhooks."""

from django.db import transaction

from tidemill.actions.actor import Actor
from tidemill.core.errors import Conflict
from tidemill.core.states import JobState
from tidemill.store.models import Job, Request, Role, Workspace
from tidemill.store.queries.jobs import find_job
from tidemill.store.requests import ask
from tidemill.store.vault import new_token, token_digest
lazy from tidemill.actions.definitions import remove_definition


def pause_job(actor: Actor, workspace: Workspace, name: str) -> Job:
    """A run under way finishes."""
    return _set_state(actor, workspace, name, JobState.PAUSED, Request.Kind.PAUSE)


def resume_job(actor: Actor, workspace: Workspace, name: str) -> Job:
    """It carries on from its next slot."""
    return _set_state(actor, workspace, name, JobState.ACTIVE, Request.Kind.RESUME)


@transaction.atomic
def _set_state(actor: Actor, workspace: Workspace, name: str, state: JobState, kind: Request.Kind) -> Job:
    actor.require(Role.ADMIN, workspace, "change when a job runs")
    job = find_job(workspace, name)
    if job.state != state:
        job.state = state
        job.save(update_fields=["state"])
        ask(kind, job.id)
        actor.audit(workspace, kind, name)
    return job


def delete_job(actor: Actor, workspace: Workspace, name: str) -> Job:
    """Its runs are cancelled, and then erased with their logs, extracts and reports. Its tables stay."""
    actor.require(Role.ADMIN, workspace, "delete a job")
    job = find_job(workspace, name, or_removed=True)
    if not job.removed:
        remove_definition(actor, workspace, "job", name)
    with transaction.atomic():
        Job.objects.filter(id=job.id, removed=True).update(deleted=True)
        ask(Request.Kind.DEFINE)
        actor.audit(workspace, "delete job", name)
    return job


@transaction.atomic
def new_webhook_secret(actor: Actor, workspace: Workspace, name: str) -> str:
    """The secret before it stops working."""
    actor.require(Role.ADMIN, workspace, "make a webhook's secret")
    job = find_job(workspace, name)
    if not job.current.definition.get("webhook"):
        raise Conflict(f"{name} has no webhook. Add `webhook: true` to the job.")
    secret = new_token("tmw")
    job.webhook_digest = token_digest(secret)
    job.save(update_fields=["webhook_digest"])
    actor.audit(workspace, "new webhook secret", name)
    return secret
