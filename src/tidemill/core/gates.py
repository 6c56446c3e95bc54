"""What a job waits for in other jobs: `after`, catching up in order, and fresh data for a delivery."""

from datetime import datetime, timedelta
from typing import NamedTuple

from tidemill.core.durations import format_duration
from tidemill.core.family import Family
from tidemill.core.records import Job, Run
from tidemill.core.states import JobState, Status, Trigger

# How long a delivery without a schedule waits for fresh data.
LONGEST_WAIT = timedelta(days=1)


class Obstacle(NamedTuple):
    job: Job
    # Completes "shop ...".
    what: str
    # It will not go away just by waiting for work that is under way.
    stalled: bool

    @property
    def reason(self) -> str:
        return f"Waiting for {self.job.name}, which {self.what}"

    @property
    def fact(self) -> str:
        return f"{self.job.name} {self.what}"


def _busy(job: Job) -> Obstacle | None:
    return Obstacle(job, "has yet to finish", job.runs[0].stalled) if job.runs else None


def _broken(job: Job) -> Obstacle | None:
    # A run that was cancelled half way has left half its work, just as one that failed.
    what = {Status.FAILED: "failed", Status.CANCELLED: "was cancelled"}
    return Obstacle(job, what[job.last_status], True) if job.last_status in what else None


def before_following(job: Job, family: Family) -> Obstacle | None:
    """For a job of which a listed job has newly succeeded."""
    found = (*map(_busy, reversed(family.ancestors(job))), *map(_broken, family.listed[job]))
    return next(filter(None, found), None)


def before_catching_up(job: Job, family: Family) -> Obstacle | None:
    for other in reversed(family.all_upstream(job)):
        if any(run.trigger in (Trigger.CATCH_UP, Trigger.AFTER) for run in other.runs):
            return Obstacle(other, "is catching up", False)
    return None


def sources_of(job: Job, family: Family, now: datetime) -> dict[str, datetime]:
    """When each source was read, for the data that a run of this job would start from."""
    as_of: dict[str, datetime] = {}
    if not job.plan.is_source:
        names = {other.name for other in family.all_upstream(job)}
        for other in family.upstream.get(job, ()):
            for source, read in other.as_of.items():
                if source in names:
                    as_of[source] = min(read, as_of.get(source, read))
    return as_of or {job.name: now}


def before_delivering(run: Run, family: Family, now: datetime) -> list[Obstacle]:
    """All that makes a delivery's data stale, from the sources down."""
    obstacles, as_of = [], sources_of(run.job, family, now)
    for job in family.all_upstream(run.job):
        # An ancestor stays cleared, so that one which runs all the time cannot hold a report up for ever.
        if job not in run.cleared:
            inputs = [run.cleared.get(other) for other in family.upstream[job]]
            since = max(filter(None, [run.requested, *inputs]))
            renewed = job.succeeded is not None and job.succeeded >= since and all(inputs)
            # One success is not enough while it works through a queue of earlier slots.
            renewed = renewed and not any(each.slot and each.slot <= run.requested for each in job.runs)
            if not renewed and (obstacle := _unfresh(job, now)):
                obstacles.append(obstacle)
                continue
            if all(inputs):
                run.cleared[job] = now
        if (limit := job.plan.max_age) and now - as_of.get(job.name, job.succeeded or now - 2 * limit) > limit:
            obstacles.append(Obstacle(job, f"has data older than {format_duration(limit)}", not job.runs))
    return obstacles


def _unfresh(job: Job, now: datetime) -> Obstacle | None:
    if found := _busy(job) or _broken(job):
        return found
    if job.standing is not JobState.ACTIVE:
        slot = job.schedule and job.schedule.next(max(job.slots_after, job.succeeded or job.slots_after))
        if job.behind or job.owed_to or (slot and slot <= now):
            return Obstacle(job, f"is {job.standing} and has missed a start", True)
    elif job.owed_to:
        return Obstacle(job, "is due", job.stalled)
    elif job.behind:
        return Obstacle(job, "has missed a start", True)
    return None


def stale_at(run: Run) -> datetime:
    """When a delivery stops waiting."""
    asked, schedule = run.retried or run.requested, run.job.plan.schedule
    return (schedule and schedule.next(asked)) or asked + LONGEST_WAIT
