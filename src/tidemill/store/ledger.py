"""Carries the scheduler's records out of the database, and its decisions back in."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import fields
from datetime import datetime
from typing import Any

import msgspec
from django.db import connection, models
from django.db.models import Q

from tidemill.core import records
from tidemill.core.clock import month_of
from tidemill.core.flow import lay_out
from tidemill.core.plan import Version
from tidemill.store.models import Job, JobVersion, Run, Slot, Step, Workspace
from tidemill.store.queries.usage import used_in
from tidemill.store.rows import Writer


def _shared(record: type, model: type[models.Model], but: Iterable[str]) -> dict[str, Any]:
    """The plain fields that a record and its table both have, with their types."""
    columns = {field.name for field in model._meta.fields if not field.is_relation} - set(but)
    return {field.name: field.type for field in fields(record) if field.name in columns}


JOB_FIELDS = _shared(records.Job, Job, but=["id", "name", "removed"])
RUN_FIELDS = _shared(records.Run, Run, but=[])
STEP_FIELDS = _shared(records.Step, Step, but=[])


def _values(row: models.Model, types: dict[str, Any]) -> dict[str, Any]:
    return {name: msgspec.convert(getattr(row, name), kind) for name, kind in types.items()}


def load_jobs(
    known: dict[int, records.Job],
    now: datetime,
    read: Mapping[int, Version] = {},
    among: Collection[int] | None = None,
    pause: Callable[[], None] = lambda: None,
) -> list[records.Job]:
    """Every job that can have work. Those already known keep their records, and take in their new definitions.

    `read` has versions that need not be read again. With `among`, only those jobs are loaded.
    """
    workspaces = {job.workspace.id: job.workspace for job in known.values()}
    for space in Workspace.objects.all():
        if space.id in workspaces:
            workspaces[space.id].limits = space.limits
        else:
            month = month_of(now, space.limits.timezone)
            workspaces[space.id] = records.Workspace(space.id, space.limits, month, used_in(space.id, month))
    live = Job.objects.filter(Q(removed=False) | Q(id__in=Run.objects.filter(ended=None).values("job")))
    rows = list(live if among is None else live.filter(id__in=among))
    for gone in known.keys() - {row.id for row in rows}:
        known[gone].removed = True
    wanted = {row.version_id for row in rows} - {job.version.id for job in known.values()} - read.keys()
    versions = dict(read) | {pk: version.for_scheduler() for pk, version in JobVersion.objects.in_bulk(wanted).items()}
    jobs = []
    for row in rows:
        pause()
        if job := known.get(row.id):
            if job.removed:
                job.schedule, job.next_slot, job.owed_to = None, None, ""
            job.version = versions.get(row.version_id, job.version)
        else:
            workspace, version = workspaces[row.workspace_id], versions[row.version_id]
            job = records.Job(row.id, row.name, workspace, version, **_values(row, JOB_FIELDS))
            job.next_slot = job.schedule.next(job.slots_after) if job.schedule else None
        job.removed = row.removed
        jobs.append(job)
    return jobs


def load_runs(rows: Iterable[Run], jobs: dict[int, records.Job]) -> list[records.Run]:
    versions: dict[int, Version] = {}
    runs = []
    for row in rows:
        job = jobs[row.job_id]
        if row.version_id not in versions:
            versions[row.version_id] = job.version if row.version_id == job.version.id else row.version.for_scheduler()
        runs.append(run := records.Run(job=job, version=versions[row.version_id], **_values(row, RUN_FIELDS)))
        if run.started:
            lay_out(run)
            for step in row.steps.all():
                for name, value in _values(step, STEP_FIELDS).items():
                    setattr(run.steps[step.position], name, value)
    return runs


class Ledger:
    def __init__(self) -> None:
        self._jobs = Writer(Job, ["id"], JOB_FIELDS)
        self._runs = Writer(
            Run,
            ["id"],
            [*RUN_FIELDS, "workspace_id", "job_id", "version_id"],
            workspace_id="job.workspace.id",
            job_id="job.id",
            version_id="version.id",
        )
        self._steps = Writer(Step, ["run_id", "position"], [*STEP_FIELDS, "name", "started"], run_id="run.id")
        self._slots = Writer(
            Slot, ["job_id", "instant"], ["last", "count", "run"], job_id="run.job.id", instant="first", run="run.id"
        )

    def save(self, changes: records.Changes) -> None:
        """Inside the round's transaction."""
        with connection.cursor() as cursor:
            self._jobs.update(cursor, changes.jobs)
            self._runs.upsert(cursor, changes.runs)
            # Until it starts, a run may still change its version, and with that its steps.
            self._steps.upsert(cursor, (s for s in changes.steps if s.run.started or (s.run.ended and s.run.steps)))
            self._slots.insert(cursor, changes.slots)
            for job, month, used in changes.charges:
                cursor.execute(
                    "INSERT INTO store_usage (workspace_id, month, job, seconds) VALUES (%s, %s, %s, %s) "
                    "ON CONFLICT (workspace_id, month, job) "
                    "DO UPDATE SET seconds = store_usage.seconds + excluded.seconds",
                    [job.workspace.id, month.isoformat(), job.name, used.total_seconds()],
                )
