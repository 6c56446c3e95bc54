"""What a run's end means for its job: suspension and recovery."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from tidemill.core.clock import backoff
from tidemill.core.records import Changes, Job, Notice, Run
from tidemill.core.states import GOOD, Cause, JobState, Status, Trigger

LONGEST_PROBE_WAIT = timedelta(minutes=30)
OVERRUNS, REMIND_EVERY = 3, 20


def record_health(run: Run, now: datetime, changes: Changes) -> None:
    if run.overtaken and run.status not in GOOD:  # that says nothing of the job as it is now
        return
    job, failed_before = run.job, run.job.last_status is Status.FAILED
    job.last_run, job.last_status = run.id, run.status
    changes.jobs[job] = None
    if run.status in GOOD and (latest := _later_slot(run, now)):
        job.behind |= failed_before and not (job.succeeded and job.succeeded >= latest)
    elif run.status in GOOD:
        job.succeeded = max(filter(None, [run.started, job.succeeded]))
        job.as_of, job.behind = run.as_of or job.as_of, False
    elif run.status is Status.FAILED and run.cause is not Cause.STALE:
        changes.notices.append(Notice("failed", run, f"{job.name} failed in run {run.id}.\n\n{run.error}"))
    if run.status in GOOD and failed_before and not job.behind:
        # Or this would be the day's last word on a job that has failed again.
        text = f"{job.name} has recovered: run {run.id} went well. A job's failures alert only once a day."
        changes.notices.append(Notice("recovered", run, text))

    # A sync that still loads some of its tables has a source that answers, and work worth doing.
    partly = run.version.plan.is_source and any(not step.dependants and step.status in GOOD for step in run.steps)
    if run.status in GOOD or (partly and run.status is Status.FAILED):
        if job.state is JobState.SUSPENDED and job.outage:
            job.state = JobState.ACTIVE
        job.failures, job.outage = 0, False
    elif run.status is Status.FAILED and run.cause not in (Cause.STALE, Cause.DISK_FULL):  # not the job's doing
        _count_failure(run, changes)

    job.probe_at = None
    if job.state is JobState.SUSPENDED and job.outage:
        probes = max(job.failures - job.plan.suspend_after, 0)
        job.probe_at = now + backoff(max(job.plan.retry_delay, timedelta(seconds=1)), probes + 1, LONGEST_PROBE_WAIT)


def note_overrun(run: Run, followers: Iterable[Job], changes: Changes) -> None:
    """A job that is never idle never sets its followers off, and nothing fails."""
    job = run.job
    job.overruns = job.overruns + 1 if any(each.open for each in job.runs) else 0
    if job.overruns >= OVERRUNS and (names := [each.name for each in followers if not each.idle]):
        text = (
            f"{job.name} is due again before it ends, so what follows it cannot start: {', '.join(names)}. "
            "Start it less often, or give those a schedule of their own."
        )
        run.warnings.append(text)
        if job.overruns % REMIND_EVERY == OVERRUNS:
            changes.notices.append(Notice("overrun", run, text))


def _later_slot(run: Run, now: datetime) -> datetime | None:
    """The job's latest slot, if this run went back to an earlier one and so says nothing about today's data."""
    job = run.job
    if not job.schedule or not (run.retried or run.trigger in (Trigger.BACKFILL, Trigger.REFETCH)):
        return None
    latest = job.schedule.previous(min(job.slots_after, now) + timedelta(microseconds=1))
    return latest if latest > run.interval_end else None


def _count_failure(run: Run, changes: Changes) -> None:
    job = run.job
    causes = {step.cause for step in run.steps if step.status is Status.FAILED}
    job.outage = job.plan.is_source and causes == {Cause.UNREACHABLE} and (job.outage or not job.failures)
    job.failures += 1
    if job.state is JobState.ACTIVE and 0 < job.plan.suspend_after <= job.failures:
        job.state = JobState.SUSPENDED
        way_out = "It resumes by itself when its source answers" if job.outage else "Fix the cause, then resume it"
        text = f"{job.name} is suspended after {job.failures} failed runs in a row. {way_out}."
        run.warnings.append(text)
        changes.notices.append(Notice("suspended", run, text))
