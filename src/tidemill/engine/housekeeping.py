"""Erases what is no longer wanted, in batches small enough that the scheduler never notices."""

import fcntl
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db.models import Max
from django.utils import timezone

from tidemill.core.errors import Unreachable
from tidemill.engine.duty import LONGEST_REST, Duty
from tidemill.home import Home
from tidemill.storage import storage_of
from tidemill.store import retention
from tidemill.store.extracts import expire_extracts
from tidemill.store.models import Extract, Job, Run, Workspace
from tidemill.warehouse import launch

SWEEP_EVERY = 3600


class Housekeeping(Duty):
    every = 5.0

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._home = home
        self._seen = 0

    def perform(self) -> float:
        # An extract counts as seen once its job is at rest, since a run may hold older ones back.
        fresh = dict(Extract.objects.filter(id__gt=self._seen).values_list("job").annotate(Max("id")))
        busy = Run.objects.filter(ended=None).values_list("job", flat=True)
        waiting = [fresh[job] - 1 for job in busy if job in fresh]
        if not tidy(self._home, set(fresh)):
            return 0
        self._seen = min(waiting) if waiting else max(fresh.values(), default=self._seen)
        return LONGEST_REST


class Trimming(Duty):
    """All the housekeeping that a remote worker needs: its copies of shared files stay bounded."""

    every = LONGEST_REST

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._home = home

    def perform(self) -> None:
        with suppress(Unreachable):
            storage_of(self._home).trim()


def tidy(home: Home, synced: set[int]) -> bool:
    """`synced` are the jobs that may have new extracts. False if it must be left for later."""
    with (home.state / "housekeeping.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            storage_of(home).trim()
            _erase_deleted(home)
            _expire(home, synced)
        except BlockingIOError, Unreachable:
            return False
    return True


@contextmanager
def held_off(home: Home) -> Iterator[None]:
    """Nothing is erased inside the block."""
    with (home.state / "housekeeping.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _expire(home: Home, synced: set[int]) -> None:
    swept = home.state / "swept"
    sweep = not swept.exists() or not 0 <= time.time() - swept.stat().st_mtime < SWEEP_EVERY
    jobs = set(Extract.objects.values_list("job", flat=True).distinct()) if sweep else synced
    for job in Job.objects.filter(id__in=jobs):
        expire_extracts(job, timezone.now())
    if sweep:
        retention.expire_history(timezone.now())
        swept.touch()


def _erase_deleted(home: Home) -> None:
    for job in Job.objects.filter(deleted=True).exclude(id__in=Run.objects.filter(ended=None).values("job")):
        # Files first: were the rows to go first, a crash would leave files that nothing names.
        storage_of(home).remove(home.job(job.id))
        for rows in (job.runs.all(), job.versions.all()):
            retention.delete_in_batches(rows)
        retention.delete_slots(job)
        job.delete()
    for workspace in Workspace.objects.filter(deleted=True, jobs=None):
        launch.stop(home, workspace.id)
        shutil.rmtree(home.warehouse(workspace.id).parent, ignore_errors=True)
        storage_of(home).remove(home.uploads(workspace.id))
        retention.delete_in_batches(workspace.audit.all())
        workspace.delete()
