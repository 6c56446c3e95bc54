"""Operations on jobs."""

from django.http import HttpRequest, HttpResponse
from ninja import Router

from tidemill.actions import jobs, runs
from tidemill.api.base import answer, enter
from tidemill.store.queries.jobs import JobInfo, describe_jobs, find_job
from tidemill.store.queries.runs import RunInfo, describe_run

router = Router(tags=["jobs"])
hooks = Router(tags=["jobs"], auth=None)


@router.get("/workspaces/{workspace}/jobs", response=list[JobInfo])
def list_jobs(request: HttpRequest, workspace: str) -> HttpResponse:
    _, space = enter(request, workspace)
    return answer(describe_jobs(space))


@router.get("/workspaces/{workspace}/jobs/{job}", response=JobInfo)
def get_job(request: HttpRequest, workspace: str, job: str) -> HttpResponse:
    _, space = enter(request, workspace)
    return answer(describe_jobs(space, [find_job(space, job)])[0])


@router.post("/workspaces/{workspace}/jobs/{job}/runs", response={201: RunInfo})
def run_job(request: HttpRequest, workspace: str, job: str, only: bool = False) -> HttpResponse:
    """Answers at once. If a run of the job is already waiting to start, that one is the answer."""
    return answer(describe_run(runs.run_job(*enter(request, workspace), job, only=only)), 201)


@router.post("/workspaces/{workspace}/jobs/{job}/pause", response=JobInfo)
def pause_job(request: HttpRequest, workspace: str, job: str) -> HttpResponse:
    actor, space = enter(request, workspace)
    return answer(describe_jobs(space, [jobs.pause_job(actor, space, job)])[0])


@router.post("/workspaces/{workspace}/jobs/{job}/resume", response=JobInfo)
def resume_job(request: HttpRequest, workspace: str, job: str) -> HttpResponse:
    actor, space = enter(request, workspace)
    return answer(describe_jobs(space, [jobs.resume_job(actor, space, job)])[0])


@hooks.post("/{workspace}/{job}", response={202: dict[str, int]})
def call_webhook(request: HttpRequest, workspace: str, job: str, secret: str = "") -> HttpResponse:
    """Takes the job's own secret as a bearer token or, from a sender that cannot set headers, as `secret`."""
    bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
    return answer({"id": runs.run_by_webhook(workspace, job, secret or bearer).id}, 202)
