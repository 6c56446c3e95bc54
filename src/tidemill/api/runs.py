"""Operations on runs."""

from typing import Annotated

from django.http import HttpRequest, HttpResponse
from ninja import Router
from pydantic import Field

from tidemill.actions import runs
from tidemill.actions.acknowledge import acknowledge_run
from tidemill.api.base import answer, enter
from tidemill.store.queries.jobs import find_job
from tidemill.store.queries.runs import LARGEST_ID, PAGE, RunInfo, describe_run, describe_runs, find_run, list_runs
from tidemill.store.requests import await_scheduler

router = Router(tags=["runs"])


@router.get("/workspaces/{workspace}/runs", response=list[RunInfo])
def get_runs(
    request: HttpRequest,
    workspace: str,
    job: str | None = None,
    before: Annotated[int | None, Field(ge=1, le=LARGEST_ID)] = None,
    limit: Annotated[int, Field(ge=1, le=1000)] = PAGE,
) -> HttpResponse:
    """Newest first. For the next page, give the last id as `before`."""
    _, space = enter(request, workspace)
    chosen = find_job(space, job, or_removed=True) if job else None
    return answer(describe_runs(list_runs(space, chosen, before=before, limit=limit)))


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
