"""Erases what is no longer wanted, in batches small enough that the scheduler never notices."""

import shutil

from django.db import transaction

from tidemill.engine.duty import Duty
from tidemill.home import Home
from tidemill.store.models import Job, Run, Slot

BATCH = 200


class Housekeeping(Duty):
    every = 5.0

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._home = home

    def perform(self) -> None:
        erase_deleted_jobs(self._home)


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
