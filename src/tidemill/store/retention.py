"""Erases old history. What a job does next is in its own row and its bookmarks, which this never touches."""

import time
from datetime import datetime
from typing import Any

from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import QuerySet

from tidemill.core.durations import parse_duration
from tidemill.spec.retention import DEFAULT_HISTORY
from tidemill.storage import storage_of
from tidemill.store.database import current_home
from tidemill.store.models import Invitation, Job, ResetLink, Run, SignInLink, Workspace

BATCH = 200
# Between batches, so that others who wait to write get their turn.
REST = 0.02
# However old they are, so that a job which seldom runs still has a forecast.
KEPT_RUNS = 20


def expire_history(now: datetime) -> None:
    for workspace in Workspace.objects.filter(deleted=False):
        kept = workspace.definition.get("history")
        cutoff = now - min(parse_duration(kept) if kept else DEFAULT_HISTORY, now - now.replace(1970, 1, 1))
        for job in workspace.jobs.filter(deleted=False):
            _expire_runs(job, cutoff)
            delete_slots(job, cutoff)
        delete_in_batches(workspace.alerts.filter(raised__lt=cutoff, next_try=None))
    for links in (Invitation.objects, ResetLink.objects, SignInLink.objects):
        delete_in_batches(links.filter(expires__lt=now))
    delete_in_batches(Session.objects.filter(expire_date__lt=now))


def _expire_runs(job: Job, cutoff: datetime) -> None:
    latest = [] if job.ad_hoc else list(job.runs.order_by("-id").values_list("id", flat=True)[:KEPT_RUNS])
    # A run stays for as long as its extracts do, which have their own retention.
    old = job.runs.filter(ended__lt=cutoff, extracts=None).exclude(id__in=[*latest, job.last_run or 0])
    home = current_home()
    while chosen := list(old.order_by("id").values_list("id", flat=True)[:BATCH]):
        # Files first: were the rows to go first, an outage would leave files that nothing names.
        for run in chosen:
            if old.filter(id=run).exists():  # not if it has been retried since
                storage_of(home).remove(home.run(job.id, run))
        with transaction.atomic():  # a retry cannot come between choosing a row and erasing it
            runs = dict(old.filter(id__in=chosen).values_list("id", "version"))
            Run.objects.filter(id__in=runs).delete()
            if job.ad_hoc:  # each model run has a version of its own
                job.versions.filter(id__in=runs.values()).exclude(number=job.current.number).delete()
        time.sleep(REST)


def delete_slots(job: Job, before: datetime | None = None) -> None:
    """None of them can fire again, since the job's `slots_after` never moves back."""
    old = job.slots.filter(instant__lt=before) if before else job.slots.all()
    while instants := list(old.order_by("instant").values_list("instant", flat=True)[: BATCH * 10]):
        old.filter(instant__lte=instants[-1]).delete()
        time.sleep(REST)


def delete_in_batches(rows: QuerySet[Any]) -> None:
    while keys := list(rows.values_list("pk", flat=True)[:BATCH]):
        rows.filter(pk__in=keys).delete()
        time.sleep(REST)
