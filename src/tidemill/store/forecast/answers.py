"""Questions about one job or run that need the history or the forecast."""

from dataclasses import dataclass, field

from django.utils import timezone

from tidemill.core.cron import Schedule
from tidemill.core.forecast.changes import Effect, effect_of
from tidemill.core.forecast.history import Pace
from tidemill.core.graph import logical_order, reach
from tidemill.core.states import ACTIVE, Status
from tidemill.store.forecast.histories import history_of
from tidemill.store.forecast.scenes import scene_around
from tidemill.store.models import Job, Run, Workspace
from tidemill.store.queries.glances import roster_of
from tidemill.store.queries.runs import StepInfo

MOST_NAMED = 8


@dataclass
class Impact:
    """What goes stale or comes late while a job fails, is paused or is gone. Its own work is included."""

    tables: list[str] = field(default_factory=list)
    indexes: list[str] = field(default_factory=list)
    deliveries: list[str] = field(default_factory=list)
    # Every job downstream, nearest first.
    jobs: list[str] = field(default_factory=list)

    @property
    def lines(self) -> list[str]:
        others = [job for job in self.jobs if job not in (*self.indexes, *self.deliveries)]
        groups = {"Deliveries": self.deliveries, "Indexes": self.indexes, "Tables": self.tables, "Jobs": others}
        return [f"{title}: {_named(names)}" for title, names in groups.items() if names]


def _named(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + (f" and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else "")


def impact_of(workspace: Workspace, name: str) -> Impact:
    roster = roster_of(workspace)
    reached = reach(roster.downstream, [name])
    among = {each: upstream for each, upstream in roster.upstream.items() if each in reached}
    order = [roster.jobs[each].sketch for each in logical_order(among)]
    return Impact(
        tables=list(dict.fromkeys(table for job in order for table in job.outline.writes)),
        indexes=[job.name for job in order if job.stage == "index"],
        deliveries=[job.name for job in order if job.stage == "deliver"],
        jobs=[job.name for job in order if job.name != name],
    )


def pace_of(run: Run, steps: list[StepInfo]) -> dict[str, Pace]:
    """For each step that has begun and has a past."""
    job, now = run.job, timezone.now()
    if job.ad_hoc or not run.started:
        return {}
    history = history_of(job.id, run.version.plan, (job.succeeded, job.failures, job.last_status))
    paces = {}
    for step in steps:
        if step.history and (step.status in ACTIVE or step.status is Status.SUCCEEDED):
            seconds = ((step.history[-1].ended or now) - step.history[-1].started).total_seconds()
            paces[step.name] = history.pace(step.name, run.started, seconds, step.rows if step.ended else None)
    return {name: pace for name, pace in paces.items() if pace.usual_seconds is not None}


def schedule_effect(job: Job, cron: str | None, zone: str | None, after: list[str]) -> Effect:
    """Of a schedule that has not been saved. Raises `Cycle` if `after` would make one."""
    scene = scene_around(job.workspace, [job.name, *after], downstream=True)
    record = next(each for each in scene.jobs if each.id == job.id)
    return effect_of(
        scene, record, Schedule(cron, zone or record.workspace.limits.timezone) if cron else None, tuple(after)
    )
