"""Operations on runs."""

from dataclasses import dataclass
from typing import Literal, cast, get_args

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router, Schema
from pydantic import Field

from tidemill.actions import runs
from tidemill.actions.acknowledge import acknowledge_run
from tidemill.api.base import Before, Instant, Limit, answer, answer_page, enter
from tidemill.core.errors import BadInput, suggest
from tidemill.core.outline import Facet
from tidemill.core.states import Status
from tidemill.store.models import User, Workspace
from tidemill.store.queries.finding import Search, search_runs
from tidemill.store.queries.jobs import find_job
from tidemill.store.queries.logs import attempt_log
from tidemill.store.queries.runs import PAGE, RunInfo, describe_run, describe_runs, find_run, runs_by_id
from tidemill.store.requests import await_scheduler

router = Router(tags=["runs"])
FACETS = get_args(Facet)


@dataclass
class Log:
    step: str
    attempt: int
    text: str


class Filters(Schema):
    job: str | None = None
    stage: Literal["sync", "transform", "index", "deliver"] | None = None
    status: Status | None = None
    to_review: bool = Field(False, description="Failed, and not acknowledged")
    started_by: str | None = Field(None, description="A user's email address")
    since: Instant | None = Field(None, description="Of when it was asked for")
    until: Instant | None = None
    tag: list[str] = Field(default_factory=list, description=f"Each is facet=value. Facets: {', '.join(FACETS)}")
    before: Before = None
    limit: Limit = PAGE


@router.get("/workspaces/{workspace}/runs", response=list[RunInfo])
def get_runs(request: HttpRequest, workspace: str, filters: Query[Filters]) -> HttpResponse:
    """Newest first. The `Link` header names the next page."""
    _, space = enter(request, workspace)
    ids = search_runs(_search(space, filters), filters.limit, filters.before)
    return answer_page(request, describe_runs(runs_by_id(ids)), filters.limit)


def _search(space: Workspace, filters: Filters) -> Search:
    search = Search([space.id], status=filters.status or "", to_review=filters.to_review)
    search.since, search.until = filters.since, filters.until
    if filters.job or filters.stage:
        jobs = [find_job(space, filters.job, or_removed=True)] if filters.job else space.jobs.all()
        search.jobs = [job.id for job in jobs if filters.stage in (None, job.stage)]
    if filters.started_by:
        search.user = User.objects.filter(email=filters.started_by.lower()).values_list("id", flat=True).first() or 0
    for facet, _, value in (tag.partition("=") for tag in filters.tag):
        if facet not in FACETS:
            raise BadInput(f"'{facet}' is not a facet. {suggest(facet, FACETS)}")
        search.tags[cast(Facet, facet)] = value
    return search


@router.get("/workspaces/{workspace}/runs/{id}/logs", response=list[Log])
def get_logs(request: HttpRequest, workspace: str, id: int, step: str | None = None) -> HttpResponse:
    """Of each attempt."""
    run = find_run(enter(request, workspace)[1], id)
    steps = [each for each in describe_run(run).steps if step in (None, each.name)]
    return answer([Log(s.name, n, attempt_log(run, s, n)) for s in steps for n in range(1, s.attempts + 1)])


@router.get("/workspaces/{workspace}/runs/{id}", response=RunInfo)
def get_run(request: HttpRequest, workspace: str, id: int) -> HttpResponse:
    _, space = enter(request, workspace)
    return answer(describe_run(find_run(space, id)))


@router.post("/workspaces/{workspace}/runs/{id}/cancel", response=RunInfo)
def cancel_run(request: HttpRequest, workspace: str, id: int) -> HttpResponse:
    """The run is cancelled once its processes are gone, which may be a moment after this answer."""
    runs.cancel_run(*enter(request, workspace), id)
    await_scheduler()
    return get_run(request, workspace, id)


@router.post("/workspaces/{workspace}/runs/{id}/retry", response=RunInfo)
def retry_run(request: HttpRequest, workspace: str, id: int, step: str | None = None) -> HttpResponse:
    """Of one step and those that need it, or else of all that failed or was blocked."""
    runs.retry_run(*enter(request, workspace), id, step)
    await_scheduler()
    return get_run(request, workspace, id)


@router.post("/workspaces/{workspace}/runs/{id}/ack", response=RunInfo)
def ack_run(request: HttpRequest, workspace: str, id: int) -> HttpResponse:
    """Takes a failed run off the Failed tab. It stays failed."""
    return answer(describe_run(acknowledge_run(*enter(request, workspace), id)))
