"""Runs and their steps, as every door shows them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime

import msgspec
from django.db.models import QuerySet
from django.db.models.fields.json import KT

from tidemill.core.dispatch import FOR_A_WORKER
from tidemill.core.errors import NotFound
from tidemill.core.plan import Plan
from tidemill.core.records import Attempt
from tidemill.core.states import ACTIVE, Cause, Status, Trigger
from tidemill.store.models import Extract, Job, JobVersion, Run, Step, Workspace
from tidemill.store.queries.outlined import Outlined, outlined

PAGE = 50
LARGEST_ID = 2**63 - 1


@dataclass
class StepInfo:
    name: str
    kind: str
    summary: str
    # Its place in the logical order, and in the order in which the steps really started.
    position: int
    actual_position: int | None = None
    needs: list[str] = field(default_factory=list)
    status: Status = Status.PENDING
    attempts: int = 0
    started: datetime | None = None
    # Its duration counts from its first attempt since it was last retried by hand.
    timed_from: datetime | None = None
    ended: datetime | None = None
    error: str | None = None
    cause: Cause | None = None
    # What it waits for, or why it was skipped or blocked.
    reason: str | None = None
    rows: int | None = None
    deleted: int = 0
    detail: str = ""
    progress: float | None = None
    warnings: list[str] = field(default_factory=list)
    history: list[Attempt] = field(default_factory=list)


@dataclass
class ExtractInfo:
    id: int
    table: str
    day: date | None
    rows: int
    bytes: int
    overwritten: bool
    overwritten_by: int | None


@dataclass
class _Run:
    id: int
    # None for a model run.
    job: str | None
    title: str
    stage: str
    version: int
    # The job has changed since. A retry keeps the run's version, so only a new run has the change.
    outdated: bool
    status: Status
    trigger: Trigger
    started_by: str
    slot: datetime | None
    interval_start: datetime
    interval_end: datetime
    requested: datetime
    started: datetime | None
    # Its last retry by hand.
    retried: datetime | None
    # Its duration counts from that retry, or else from its start.
    timed_from: datetime | None
    ended: datetime | None
    rows: int | None
    # By a sync, from its destinations.
    deleted: int
    error: str | None
    cause: Cause | None
    # What it waits for, or why it was skipped.
    reason: str | None
    warnings: list[str]
    # Someone has seen its latest failure.
    acknowledged: bool
    # The run that has taken its place.
    refetched_by: int | None
    steps: list[StepInfo]
    extracts: list[ExtractInfo]


@dataclass
class RunInfo(Outlined, _Run):
    door: str | None

    @property
    def name(self) -> str:
        return self.job or self.title


def runs_of(workspace: Workspace) -> QuerySet[Run]:
    return workspace.runs.filter(job__deleted=False).select_related("job", "requested_by")


def find_run(workspace: Workspace, run_id: int) -> Run:
    if 0 < run_id <= LARGEST_ID and (run := runs_of(workspace).filter(id=run_id).first()):
        return run
    raise NotFound(f"There is no run {run_id}. `tidemill runs` lists the latest.")


def list_runs(
    workspace: Workspace, job: Job | None = None, *, before: int | None = None, limit: int = PAGE
) -> list[Run]:
    """Newest first. The next page is `before` the last id of this one."""
    runs = job.runs.select_related("job", "requested_by") if job else runs_of(workspace)
    if before is not None:
        runs = runs.filter(id__lt=before)
    return list(runs.filter(refetched_by=None).order_by("-id")[:limit])


def runs_by_id(ids: list[int]) -> list[Run]:
    """Newest first."""
    return list(Run.objects.filter(id__in=ids).select_related("job", "requested_by").order_by("-id"))


def describe_extract(e: Extract) -> ExtractInfo:
    return ExtractInfo(e.id, e.table, e.day, e.rows, e.bytes, e.overwritten_by is not None, e.overwritten_by)


def describe_run(run: Run) -> RunInfo:
    return describe_runs([run])[0]


def describe_runs(runs: Iterable[Run], *, steps: bool = True) -> list[RunInfo]:
    runs = list(runs)
    unknown = {run.version_id for run in runs if not Run.version.is_cached(run)}
    versions = (JobVersion.objects.all() if steps else JobVersion.objects.only("number", "outline_data")).in_bulk(
        unknown
    )
    rows: dict[int, list[Step]] = defaultdict(list)
    extracts: dict[int, list[ExtractInfo]] = defaultdict(list)
    if steps and (begun := [run.id for run in runs if run.started or run.ended]):
        for row in Step.objects.filter(run__in=begun).defer("output").annotate(deleted=KT("output__deleted")):
            rows[row.run_id].append(row)
        for e in Extract.objects.filter(run__in=begun).order_by("table", "day"):
            extracts[e.run_id].append(describe_extract(e))
    described = []
    for run in runs:
        version = versions.get(run.version_id) or run.version
        # A slot that was passed over has no steps to show.
        shown = _steps(run, version.plan, rows[run.id]) if steps and (rows[run.id] or not run.ended) else []
        described.append(_run(run, version, shown, extracts[run.id]))
    return described


def _run(run: Run, version: JobVersion, steps: list[StepInfo], extracts: list[ExtractInfo]) -> RunInfo:
    by_whom = str(run.requested_by) if run.requested_by else None
    by_what = {
        Trigger.AFTER: f"After {run.after}",
        Trigger.CATCH_UP: "Catch-up",
        Trigger.FILES: "New files",
        Trigger.MANUAL: "Command line",
    }
    outline = version.outline
    return RunInfo(
        id=run.id,
        job=None if run.job.ad_hoc else run.job.name,
        title=outline.title or run.job.title,
        stage=run.job.stage,
        version=1 if run.job.ad_hoc else version.number,
        outdated=not run.job.ad_hoc and run.version_id != run.job.version_id,
        status=Status(run.status),
        trigger=Trigger(run.trigger),
        started_by=by_whom or by_what.get(Trigger(run.trigger), run.trigger.capitalize()),
        slot=run.slot,
        interval_start=run.interval_start,
        interval_end=run.interval_end,
        requested=run.requested,
        started=run.started,
        retried=run.retried,
        timed_from=run.timed_from,
        ended=run.ended,
        rows=run.rows,
        deleted=sum(step.deleted for step in steps),
        error=run.error,
        cause=Cause(run.cause) if run.cause else None,
        reason=run.reason or None,
        warnings=run.warnings,
        acknowledged=bool(run.acknowledged and run.ended and run.acknowledged >= run.ended),
        refetched_by=run.refetched_by,
        steps=steps,
        extracts=extracts,
        **outlined(outline),
        door=outline.door or None,
    )


def planned_steps(plan: Plan) -> list[StepInfo]:
    return [
        StepInfo(step.name, step.kind, step.summary, position, needs=[plan.steps[need].name for need in step.needs])
        for position, step in enumerate(plan.steps)
    ]


def _steps(run: Run, plan: Plan, rows: list[Step]) -> list[StepInfo]:
    steps = planned_steps(plan)
    for row in rows:
        step = steps[row.position]
        step.history = msgspec.convert(row.attempts, list[Attempt])
        step.status, step.attempts, step.reason = Status(row.status), len(step.history), row.reason or None
        step.started, step.ended, step.error = row.started, row.ended, row.error
        step.timed_from = next((attempt.started for attempt in step.history[row.first_attempt :]), None)
        step.cause = Cause(row.cause) if row.cause else None
        step.rows, step.detail, step.progress, step.warnings = row.rows, row.detail, row.fraction, row.warnings
        step.deleted = int(vars(row)["deleted"] or 0) if step.kind == "transfer" else 0
    for index, (_, position) in enumerate(sorted((step.started, step.position) for step in steps if step.started)):
        steps[position].actual_position = index
    for step, planned in zip(steps, plan.steps, strict=True):
        if step.status is Status.PENDING and not step.reason:
            unmet = [steps[need].name for need in planned.needs if steps[need].status in ACTIVE]
            more = f" and {len(unmet) - 3} more" if unmet[3:] else ""
            step.reason = f"Waiting for {', '.join(unmet[:3])}{more}" if unmet else run.reason or FOR_A_WORKER
    return steps
