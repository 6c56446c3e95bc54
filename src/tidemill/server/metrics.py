"""`/metrics`, in Prometheus's text format: the jobs of the workspaces that the token's user belongs to."""

import shutil
from collections import defaultdict

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from tidemill.actions.actor import Actor
from tidemill.actions.people import actor_for_token
from tidemill.core.states import JobState, Status
from tidemill.engine.scheduler import Scheduler
from tidemill.store.database import current_home
from tidemill.store.models import Workspace
from tidemill.store.queries.history import count_to_review, count_under_way
from tidemill.store.queries.jobs import describe_jobs, jobs_of
from tidemill.store.queries.usage import budget_of

GAUGES = {
    "scheduler_healthy": "1 while the scheduler completes its rounds",
    "disk_free_bytes": "Free space where the state is kept",
    "runs": "Runs that have not ended",
    "runs_to_review": "Failed runs that nobody has acknowledged",
    "alerts_unsent": "Alerts that wait to be sent",
    "over_budget": "1 while the workspace's budget is spent",
    "job_state": "1 for the state that the job is in",
    "job_failures": "The job's failed runs in a row",
    "job_last_success_timestamp_seconds": "When the job's latest successful run started",
    "job_last_duration_seconds": "How long the job's latest run took",
    "job_next_start_timestamp_seconds": "The job's next slot",
}


class _Gauges:
    def __init__(self) -> None:
        self._samples: dict[str, list[str]] = defaultdict(list)

    def set(self, name: str, value: float | None, /, **labels: str) -> None:
        """Names hold no quote or backslash, so labels need no escaping."""
        if value is not None:
            listed = ",".join(f'{label}="{text}"' for label, text in labels.items())
            self._samples[name].append(f"tidemill_{name}{listed and f'{{{listed}}}'} {value + 0}\n")

    def __str__(self) -> str:
        return "".join(
            f"# HELP tidemill_{name} {GAUGES[name]}\n# TYPE tidemill_{name} gauge\n{''.join(samples)}"
            for name, samples in self._samples.items()
        )


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    actor = actor_for_token(request.headers.get("Authorization", "").removeprefix("Bearer "), "api")
    if actor is None:
        text = "Send 'Authorization: Bearer TOKEN'. `tidemill token create EMAIL` makes one.\n"
        return HttpResponse(text, "text/plain", 401, headers={"WWW-Authenticate": "Bearer"})
    return HttpResponse(str(_measure(actor)), "text/plain; version=0.0.4; charset=utf-8")


def _measure(actor: Actor) -> _Gauges:
    gauges = _Gauges()
    gauges.set("scheduler_healthy", Scheduler.is_healthy())
    gauges.set("disk_free_bytes", shutil.disk_usage(current_home().state).free)
    for space in actor.workspaces():
        under_way, budget = count_under_way([space.id]), budget_of(space)
        for status in (Status.PENDING, Status.RUNNING):
            gauges.set("runs", under_way.get(status, 0), workspace=space.name, status=status)
        gauges.set("runs_to_review", count_to_review([space.id]), workspace=space.name)
        gauges.set("alerts_unsent", space.alerts.filter(next_try__isnull=False).count(), workspace=space.name)
        gauges.set("over_budget", bool(budget and budget.spent), workspace=space.name)
        _measure_jobs(gauges, space)
    return gauges


def _measure_jobs(gauges: _Gauges, space: Workspace) -> None:
    succeeded = dict(jobs_of(space).values_list("name", "succeeded"))
    for job in describe_jobs(space):
        # Prometheus keeps the label `job` for itself.
        labels, last = {"workspace": space.name, "name": job.name}, job.last_run
        for state in JobState:
            gauges.set("job_state", job.state is state, **labels, state=state)
        gauges.set("job_failures", job.failures, **labels)
        for name, instant in {"last_success": succeeded.get(job.name), "next_start": job.next_start}.items():
            gauges.set(f"job_{name}_timestamp_seconds", instant.timestamp() if instant else None, **labels)
        if last and last.timed_from and last.ended:
            gauges.set("job_last_duration_seconds", (last.ended - last.timed_from).total_seconds(), **labels)
