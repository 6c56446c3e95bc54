"""Jobs and where they stand, as every door shows them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

from django.db.models import Min, QuerySet
from django.utils import timezone

from tidemill.core.clock import next_tick
from tidemill.core.cron import Schedule
from tidemill.core.errors import NotFound, suggest
from tidemill.core.outline import JobType
from tidemill.core.states import JobState, Status
from tidemill.store.lookups import first
from tidemill.store.models import Job, JobVersion, Run, User, Workspace
from tidemill.store.queries.sketches import sketches_of
from tidemill.store.queries.usage import budget_of


@dataclass
class LastRun:
    id: int
    status: Status
    started: datetime | None
    ended: datetime | None
    error: str | None


@dataclass
class JobInfo:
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
    after: list[str]
    # `after`, and the jobs that write what it reads.
    upstream: list[str]
    # All its triggers, in words.
    when: str
    next_start: datetime | None
    # What its next run waits for.
    waiting: str | None
    failures: int
    last_run: LastRun | None
    # From its `Outline`.
    type: JobType
    graphs: list[str]
    connections: list[str]
    models: list[str]
    reads: list[str]
    writes: list[str]
    sql: str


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


def describe_jobs(workspace: Workspace, jobs: Iterable[Job] | None = None) -> list[JobInfo]:
    """All of a workspace's, unless some are given."""
    # Plain rows, since making thousands of model objects would take most of the time.
    fields = ("id", "version_id", "state", "last_run", "slots_after", "waiting", "failures", "owner_id")
    rows: list[Any] = list(jobs_of(workspace).values_list(*fields, named=True) if jobs is None else jobs)
    sketches = sketches_of({job.id: job.version_id for job in rows})
    states, now = standings(workspace), timezone.now()
    oldest = dict(Run.objects.filter(ended=None).values_list("job").annotate(Min("id")))
    wanted = Run.objects.filter(id__in={run for job in rows for run in (job.last_run, oldest.get(job.id)) if run})
    runs = {
        run.id: run for run in wanted.values_list("id", "status", "started", "ended", "error", "reason", named=True)
    }
    owners = User.objects.in_bulk({job.owner_id for job in rows if job.owner_id})

    @cache
    def next_start(schedule: Schedule, after: datetime) -> datetime | None:
        slot = schedule.next(after)
        return slot and next_tick(slot, workspace.limits)

    described = []
    for job in rows:
        sketch, last, state = sketches[job.id], runs.get(job.last_run), states[job.state]
        shown = last if last and not last.ended else runs.get(oldest.get(job.id, 0), last)
        schedule = sketch.schedule if state is JobState.ACTIVE else None
        outline = sketch.outline
        described.append(
            JobInfo(
                name=sketch.name,
                title=sketch.title,
                stage=sketch.stage,
                version=sketch.version,
                owner=owners[job.owner_id].email if job.owner_id else None,
                state=state,
                status=Status(shown.status) if shown else None,
                cron=sketch.schedule.cron if sketch.schedule else None,
                timezone=sketch.timezone,
                after=list(sketch.after),
                upstream=list(sketch.upstream),
                when=sketch.when,
                next_start=next_start(schedule, max(now, job.slots_after)) if schedule else None,
                waiting=(shown.reason if shown and shown.status == Status.PENDING else job.waiting) or None,
                failures=job.failures,
                last_run=LastRun(last.id, Status(last.status), last.started, last.ended, last.error) if last else None,
                type=outline.type,
                graphs=outline.graphs,
                connections=outline.connections,
                models=outline.models,
                reads=outline.reads,
                writes=outline.writes,
                sql=outline.sql,
            )
        )
    return described
