"""When things will arrive, and what a failure or a change would cost."""

from django.http import HttpRequest, HttpResponse
from ninja import Router, Schema

from tidemill.api.base import answer, enter
from tidemill.core.forecast.changes import Effect
from tidemill.core.forecast.estimate import Forecast
from tidemill.core.forecast.history import Pace
from tidemill.spec.base import Timezone
from tidemill.spec.job import Cron
from tidemill.store.forecast.answers import Impact, impact_of, pace_of, schedule_effect
from tidemill.store.forecast.outlook import forecasts
from tidemill.store.queries.jobs import find_job
from tidemill.store.queries.runs import describe_run, find_run

router = Router(tags=["forecast"])


class When(Schema):
    cron: Cron | None = None
    timezone: Timezone | None = None
    after: list[str] = []  # noqa: RUF012


@router.get("/workspaces/{workspace}/forecast", response=list[Forecast])
def get_forecast(request: HttpRequest, workspace: str) -> HttpResponse:
    """For each delivery, and each job with `due`, soonest first."""
    return answer(forecasts(enter(request, workspace)[1]))


@router.get("/workspaces/{workspace}/jobs/{job}/impact", response=Impact)
def get_impact(request: HttpRequest, workspace: str, job: str) -> HttpResponse:
    """What goes stale or comes late while the job fails or is paused."""
    _, space = enter(request, workspace)
    return answer(impact_of(space, find_job(space, job).name))


@router.post("/workspaces/{workspace}/jobs/{job}/effect", response=Effect)
def try_schedule(request: HttpRequest, workspace: str, job: str, when: When) -> HttpResponse:
    """What this schedule would do to the deliveries downstream. Nothing is saved."""
    return answer(schedule_effect(find_job(enter(request, workspace)[1], job), when.cron, when.timezone, when.after))


@router.get("/workspaces/{workspace}/runs/{id}/pace", response=dict[str, Pace])
def get_pace(request: HttpRequest, workspace: str, id: int) -> HttpResponse:
    """How each step compares with its usual time and rows."""
    run = find_run(enter(request, workspace)[1], id)
    return answer(pace_of(run, describe_run(run).steps))
