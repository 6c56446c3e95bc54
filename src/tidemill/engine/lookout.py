"""Notices what is wrong without anything having failed: a delivery at risk or past due, or data that has grown old."""

from contextlib import closing, suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from django.utils import timezone

from tidemill.core.clock import wall_time
from tidemill.core.durations import format_duration
from tidemill.core.errors import TidemillError
from tidemill.core.forecast.estimate import Forecast
from tidemill.core.graph import reach
from tidemill.core.states import JobState, Status
from tidemill.engine.duty import LONGEST_REST, Duty
from tidemill.spec.checks import Freshness
from tidemill.store.alerts import raise_alert
from tidemill.store.forecast.outlook import forecasts
from tidemill.store.models import Job, Run, Workspace
from tidemill.store.queries.glances import glance_at
from tidemill.store.queries.jobs import jobs_of
from tidemill.store.runtime import runtime_of
lazy from tidemill.steps.cache import freshness
lazy from tidemill.warehouse.protocol import Table

# For what is stale already, or could not be looked at.
LOOK_AGAIN = timedelta(minutes=30)
RISKS_EVERY, WARN_AHEAD = timedelta(seconds=30), timedelta(days=3)


class Lookout(Duty):
    every = 2.0

    def __init__(self) -> None:
        super().__init__()
        # For each workspace: its revision, and the first moment at which anything in it can have grown old.
        self._quiet: dict[int, tuple[int, datetime]] = {}
        self._risks_seen: dict[int, tuple[object, datetime]] = {}

    def perform(self) -> float:
        now = timezone.now()
        if workspaces := list(Workspace.objects.filter(definition__alerts__isnull=False)):
            _late_runs(now)
        for workspace in workspaces:
            self._risks(workspace, now)
            revision, until = self._quiet.get(workspace.id, (None, now))
            if revision != workspace.revision or until <= now:
                ends = [*_old_sources(workspace, now), *_old_tables(workspace, now), now + timedelta(days=1)]
                self._quiet[workspace.id] = workspace.revision, min(ends)
        if not workspaces:
            return LONGEST_REST
        if Run.objects.filter(ended=None).exists():
            return 0
        return (min(now + RISKS_EVERY, *(self._quiet[each.id][1] for each in workspaces)) - now).total_seconds()

    def _risks(self, workspace: Workspace, now: datetime) -> None:
        # A failure is looked into at once. Otherwise only a run that drags on can bring a risk.
        failed = set(jobs_of(workspace).filter(last_status=Status.FAILED).values_list("id", "last_run"))
        known, look_at = self._risks_seen.get(workspace.id, (None, now))
        if failed == known and now < look_at:
            return
        self._risks_seen[workspace.id] = failed, now + RISKS_EVERY
        zone = workspace.limits.timezone
        answers = forecasts(workspace, patience=None)
        if failed:
            _not_set_off(workspace, answers, now)
        for answer in answers:
            if answer.at_risk and answer.due and now < answer.due < now + WARN_AHEAD and answer.cause:
                lines = [
                    f"{answer.job} is due at {wall_time(answer.due, zone)}, and will probably miss that.",
                    answer.reason,
                    answer.expected and f"It is now expected at {wall_time(answer.expected, zone)}.",
                    answer.retry_by and f"Retry {answer.cause} by {wall_time(answer.retry_by, zone)} to make it.",
                ]
                text, day = (
                    "\n".join(line for line in lines if isinstance(line, str)),
                    answer.due.astimezone(ZoneInfo(zone)).date(),
                )
                raise_alert(workspace, now, "at_risk", answer.job, f"{answer.job} is at risk", text, day=day)


def _not_set_off(workspace: Workspace, answers: list[Forecast], now: datetime) -> None:
    """A follower has no slot. It would have been due so long after the failure of a job that it follows."""
    jobs, zone = glance_at(workspace), workspace.limits.timezone
    after = {name: job.sketch.after for name, job in jobs.items()}
    for answer in answers:
        if not after.get(answer.job) or jobs[answer.job].sketch.schedule:
            continue
        failed = [name for name in reach(after, after[answer.job]) if jobs[name].last_status == Status.FAILED]
        if not failed or jobs[answer.job].state is not JobState.ACTIVE:
            continue
        allowed = jobs_of(workspace).get(name=answer.job).current.plan.due
        last_runs = jobs_of(workspace).filter(name__in=failed).values("last_run")
        run = Run.objects.filter(id__in=last_runs, status=Status.FAILED).order_by("ended").first()
        if allowed is None or not (run and run.ended):
            continue
        due = run.ended + allowed
        if now - run.ended < WARN_AHEAD and not (answer.expected and answer.expected <= due):
            text = (
                f"{answer.job} would have been due at {wall_time(due, zone)}, but it follows {run.job.name}, which "
                "failed. Nothing starts it until that job is retried or runs again."
            )
            day = due.astimezone(ZoneInfo(zone)).date()
            raise_alert(workspace, now, "at_risk", answer.job, f"{answer.job} is at risk", text, run=run.id, day=day)


def _late_runs(now: datetime) -> None:
    runs = Run.objects.filter(ended=None, version__definition__due__isnull=False).exclude(
        trigger__in=("backfill", "refetch")
    )
    for run in runs.select_related("workspace", "job", "version"):
        plan, name = run.version.plan, run.job.name
        if plan.due is not None and (due := (run.slot or run.requested) + plan.due) < now:
            text = f"{name} was due at {wall_time(due, plan.timezone)}. {run.reason or 'It is still running'}."
            raise_alert(run.workspace, now, "late", name, f"{name} is past due", text, run=run.id)


def _old_sources(workspace: Workspace, now: datetime) -> list[datetime]:
    ends = []
    for job in jobs_of(workspace).filter(version__definition__max_age__isnull=False):
        if limit := job.current.plan.max_age:
            ends.append(_judge(workspace, now, job.name, _read_at(job), limit))
    return ends


def _read_at(job: Job) -> datetime | None:
    read = job.as_of.get(job.name)
    return datetime.fromisoformat(read) if read else job.succeeded


def _old_tables(workspace: Workspace, now: datetime) -> list[datetime]:
    runtime, ends = runtime_of(workspace), []
    for name, model in runtime.models.items():
        for wanted in [rules.freshness for rules in (model.checks.groups if model.checks else ()) if rules.freshness]:
            ends.append(now + min(wanted.within, LOOK_AGAIN))
            with suppress(TidemillError):  # such as a model that has yet to be built; its job will say
                connection = model.cache.connection if model.cache else model.connection
                ends[-1] = _judge(workspace, now, name, _latest(workspace, connection, name, wanted), wanted.within)
    return ends


def _latest(workspace: Workspace, connection: str, model: str, wanted: Freshness) -> datetime | None:
    with closing(runtime_of(workspace).warehouse(connection)) as warehouse:
        return freshness.latest(wanted, warehouse, f"select * from {Table.named(model.lower()).sql}")


def _judge(workspace: Workspace, now: datetime, name: str, latest: datetime | None, limit: timedelta) -> datetime:
    """Alerts if it is stale. Returns when to look again."""
    if latest and now - latest <= limit:
        return min(latest, now) + limit
    if latest:
        since = wall_time(latest, workspace.limits.timezone)
        text = f"The data of {name} dates from {since}, and should be no older than {format_duration(limit)}."
        raise_alert(workspace, now, "stale", name, f"{name} is stale", text)
    return now + min(limit, LOOK_AGAIN)
