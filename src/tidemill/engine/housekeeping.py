"""Erases what is no longer wanted, in batches small enough that the scheduler never notices."""

import shutil
import time

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from tidemill.engine.duty import Duty
from tidemill.home import Home
from tidemill.store.extracts import expire_extracts
from tidemill.store.models import Extract, Job, Run, Slot

BATCH = 200
SWEEP_EVERY = 3600


class Housekeeping(Duty):
    every = 5.0

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._home = home
        self._seen = 0
        self._sweep_at = 0.0

    def perform(self) -> None:
        erase_deleted_jobs(self._home)
        if time.monotonic() >= self._sweep_at:
            self._sweep_at, self._seen = time.monotonic() + SWEEP_EVERY, 0
        # An extract counts as seen once its run has ended, since until then it may hold older ones back.
        fresh = list(Extract.objects.filter(id__gt=self._seen).values_list("job").annotate(Max("id")))
        busy = set(Run.objects.filter(ended=None).values_list("job", flat=True))
        tidy({job for job, _ in fresh})
        waiting = [newest - 1 for job, newest in fresh if job in busy]
        self._seen = min(waiting) if waiting else max((newest for _, newest in fresh), default=self._seen)


def tidy(jobs: set[int]) -> None:
    for job in Job.objects.filter(id__in=jobs).select_related("version"):
        expire_extracts(job, timezone.now())


def erase_deleted_jobs(home: Home) -> None:
    for job in Job.objects.filter(deleted=True).exclude(id__in=Run.objects.filter(ended=None).values("job")):
        # Files first: were the rows to go first, a crash would leave files that nothing names.
        shutil.rmtree(home.job(job.id), ignore_errors=True)
        while runs := list(job.runs.values_list("id", flat=True)[:BATCH]):
            with transaction.atomic():
                Run.objects.filter(id__in=runs).delete()
        while slots := list(job.slots.order_by("instant").values_list("instant", flat=True)[: BATCH * 10]):
            Slot.objects.filter(job=job, instant__lte=slots[-1]).delete()
        job.delete()
