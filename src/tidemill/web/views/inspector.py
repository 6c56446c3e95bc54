"""What the Pipeline page says of the selected job."""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from statistics import median

from tidemill.core.states import Status
from tidemill.store.models import Job, Run
from tidemill.store.queries.alerts import AlertInfo, list_alerts
from tidemill.store.queries.jobs import JobInfo, find_job
from tidemill.store.queries.runs import list_runs
from tidemill.web.visit import Visit

RECENT = 20


@dataclass
class Inspector:
    job: JobInfo
    row: Job
    # Oldest first, each with its duration as a share of the longest.
    recent: list[tuple[Run, float]]
    outcomes: Counter[str]
    usual: timedelta | None
    alert: AlertInfo | None
    last: Run | None


def inspect(visit: Visit, job: JobInfo) -> Inspector:
    row = find_job(visit.workspace, job.name)
    runs = list_runs(visit.workspace, row, limit=RECENT)[::-1]
    took = {run: run.ended - run.timed_from for run in runs if run.timed_from and run.ended}
    longest = max(took.values(), default=None) or timedelta(seconds=1)
    good = [
        duration.total_seconds() for run, duration in took.items() if run.status == Status.SUCCEEDED and not run.retried
    ]
    return Inspector(
        job=job,
        row=row,
        recent=[(run, took.get(run, timedelta(0)) / longest) for run in runs],
        outcomes=Counter(run.status for run in runs),
        usual=timedelta(seconds=median(good)) if len(good) >= 3 else None,
        alert=next(iter(list_alerts(visit.workspace, job.name, limit=1)), None),
        last=row.runs.filter(id=job.last_run.id).first() if job.last_run else None,
    )
