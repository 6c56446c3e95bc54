"""Jobs and where they stand, as every door shows them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from tidemill.core.clock import next_tick
from tidemill.core.cron import Schedule
from tidemill.core.errors import NotFound, suggest
from tidemill.core.plan import Limits
from tidemill.core.states import JobState, Status
from tidemill.store.lookups import aware, fetch, first, listed
from tidemill.store.models import Job, JobVersion, Workspace
from tidemill.store.queries.outlined import Outlined, outlined
from tidemill.store.queries.sketches import Sketch, sketches_of
from tidemill.store.queries.usage import budget_of


@dataclass
class LastRun:
    id: int
    status: Status
    started: datetime | None
    timed_from: datetime | None
    ended: datetime | None
    error: str | None


@dataclass
class _Job:
    name: str
    title: str
    stage: str
    version: int
    # An email address. None is the operator, as for a job from the files.
    owner: str | None
    state: JobState
    # Of its run under way, or else of its latest. None if it has never run.
    status: Status | None
    cron: str | None
    timezone: str
    after: tuple[str, ...]
    # `after`, and the jobs that write what it reads.
    upstream: tuple[str, ...]
    # All its triggers, in words.
    when: str
    next_start: datetime | None
    # What its next run waits for.
    waiting: str | None
    failures: int
    last_run: LastRun | None


@dataclass
class JobInfo(Outlined, _Job):
    pass


class _Row(NamedTuple):
    id: int
    version: int
    state: str
    slots_after: datetime
    waiting: str
    failures: int
    owner: str | None
    # The rest are of its last run.
    run: int | None
    status: str
    started: datetime | None
    retried: datetime | None
    ended: datetime | None
    error: str | None
    reason: str


# Plain SQL, since with thousands of jobs the ORM would take most of the time.
_ROWS = """
    SELECT j.id, j.version_id, j.state, j.slots_after, j.waiting, j.failures, u.email,
        r.id, r.status, r.started, r.retried, r.ended, r.error, r.reason
    FROM store_job j LEFT JOIN store_run r ON r.id = j.last_run LEFT JOIN store_user u ON u.id = j.owner_id
    WHERE j.workspace_id = %s AND NOT j.removed AND NOT j.ad_hoc {} ORDER BY j.position, j.id"""
_OLDEST_UNDER_WAY = """
    SELECT job_id, status, reason FROM store_run
    WHERE id IN (SELECT min(id) FROM store_run WHERE ended IS NULL GROUP BY job_id)"""


def jobs_of(workspace: Workspace) -> QuerySet[Job]:
    return workspace.jobs.filter(removed=False, ad_hoc=False).select_related("version").order_by("position", "id")


def find_job(workspace: Workspace, name: str, *, or_removed: bool = False) -> Job:
    job = first(Job, "workspace_id = %s AND name = %s AND NOT deleted AND NOT ad_hoc", workspace.id, name)
    if job is None or (job.removed and not or_removed):
        raise NotFound(f"No job is named '{name}'. {suggest(name, jobs_of(workspace).values_list('name', flat=True))}")
    job.workspace, job.version = workspace, first(JobVersion, "id = %s", job.version_id)
    return job


def standings(workspace: Workspace) -> dict[str, JobState]:
    """What each stored state comes to: an active job is held while the budget is spent."""
    held = (budget := budget_of(workspace)) and budget.spent
    return {state.value: JobState.HELD if held and state is JobState.ACTIVE else state for state in JobState}


def describe_job(workspace: Workspace, job: Job) -> JobInfo:
    if not (described := describe_jobs(workspace, [job.id])):
        raise NotFound(f"{job.name} has just been removed.")
    return described[0]


def describe_jobs(workspace: Workspace, among: Iterable[int] | None = None) -> list[JobInfo]:
    """In the order of the project. `among` are ids."""
    chosen = "" if among is None else f"AND j.id IN {listed(among)}"
    rows = list(map(_Row._make, fetch(_ROWS.format(chosen), [workspace.id])))
    sketches, states = sketches_of({row.id: row.version for row in rows}), standings(workspace)
    oldest = {job: (Status(status), reason) for job, status, reason in fetch(_OLDEST_UNDER_WAY)}
    minute = timezone.now().replace(second=0, microsecond=0)
    return [
        _job(row, sketches[row.id], states[row.state], oldest.get(row.id), minute, workspace.limits) for row in rows
    ]


def _job(
    row: _Row, sketch: Sketch, state: JobState, oldest: tuple[Status, str] | None, minute: datetime, limits: Limits
) -> JobInfo:
    last, (status, reason) = None, oldest or (None, "")
    if row.run:
        started = row.started and aware(row.started)
        timed_from = aware(row.retried) if row.retried else started
        last = LastRun(row.run, Status(row.status), started, timed_from, row.ended and aware(row.ended), row.error)
        if not (last.ended and oldest):
            status, reason = last.status, row.reason
    schedule = sketch.schedule
    slot = _next_slot(schedule, max(minute, aware(row.slots_after))) if schedule and state is JobState.ACTIVE else None
    return JobInfo(
        name=sketch.name,
        title=sketch.title,
        stage=sketch.stage,
        version=sketch.version,
        owner=row.owner,
        state=state,
        status=status,
        cron=schedule.cron if schedule else None,
        timezone=sketch.timezone,
        after=sketch.after,
        upstream=sketch.upstream,
        when=sketch.when,
        next_start=slot and next_tick(slot, limits),
        waiting=(reason if status is Status.PENDING else row.waiting) or None,
        failures=row.failures,
        last_run=last,
        **outlined(sketch.outline),
    )


_next_slot = lru_cache(maxsize=4096)(Schedule.next)
