"""Queues a statement that someone typed as a run."""

import msgspec
from django.utils import timezone

from tidemill.core.outline import Outline
from tidemill.core.plan import Plan
from tidemill.core.states import Trigger
from tidemill.store.models import Job, Request, Run, User, Workspace
from tidemill.store.requests import ask, pending_run


def queue_model_run(workspace: Workspace, user: User | None, sql: str, plan: Plan, outline: Outline) -> Run:
    """Inside a transaction."""
    carriers = workspace.jobs.filter(ad_hoc=True)
    job = carriers.exclude(id__in=Run.objects.filter(ended=None).values("job")).select_related("version").first()
    if job is None:
        # No job of a user's can have a space in its name.
        name = f"model runs {carriers.count() + 1}"
        job = Job.objects.create(workspace=workspace, name=name, title="Model runs", stage="transform", ad_hoc=True)
        ask(Request.Kind.DEFINE)
    job.add_version(
        outline,
        saved_by=user,
        rescheduled=timezone.now(),
        definition={"sql": sql},
        plan_data=msgspec.json.encode(plan).decode(),
    )
    job.save(update_fields=["version"])
    run = pending_run(job, Trigger.MANUAL, user, open=False, sets_off=False)
    run.save(force_insert=True)
    ask(Request.Kind.RUN, run.id)
    return run
