"""Operations on jobs."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import Header, Router, Schema

from tidemill.actions import jobs, members, runs
from tidemill.api.base import Before, Instant, Limit, answer, answer_page, enter
from tidemill.store.queries.jobs import JobInfo, describe_job, describe_jobs, find_job
from tidemill.store.queries.runs import PAGE, RunInfo, describe_run

router = Router(tags=["jobs"])
hooks = Router(tags=["jobs"], auth=None)
KEY = Header(None, alias="Idempotency-Key", max_length=255, description="For a day, a repeat answers with the same run")  # type: ignore[type-arg]


class Span(Schema):
    first: Instant
    last: Instant


class Owner(Schema):
    email: str


@dataclass
class Version:
    # Its number among the job's.
    id: int
    saved: datetime
    saved_by: str | None
    definition: dict[str, Any]


@router.get("/workspaces/{workspace}/jobs", response=list[JobInfo])
def list_jobs(request: HttpRequest, workspace: str) -> HttpResponse:
    _, space = enter(request, workspace)
    return answer(describe_jobs(space))


@router.get("/workspaces/{workspace}/jobs/{job}", response=JobInfo)
def get_job(request: HttpRequest, workspace: str, job: str) -> HttpResponse:
    _, space = enter(request, workspace)
    return answer(describe_job(space, find_job(space, job)))


@router.get("/workspaces/{workspace}/jobs/{job}/versions", response=list[Version])
def list_versions(
    request: HttpRequest, workspace: str, job: str, before: Before = None, limit: Limit = PAGE
) -> HttpResponse:
    """Newest first. To restore one, save its definition."""
    versions = find_job(enter(request, workspace)[1], job).versions.order_by("-number")
    wanted = versions.filter(number__lt=before) if before else versions
    rows = wanted.values_list("number", "saved", "saved_by__email", "definition")[:limit]
    return answer_page(request, [Version(*row) for row in rows], limit)


@router.post("/workspaces/{workspace}/jobs/{job}/runs", response={201: RunInfo})
def run_job(request: HttpRequest, workspace: str, job: str, only: bool = False, key: str | None = KEY) -> HttpResponse:
    """Answers at once. If a run of the job is already waiting to start, that one is the answer."""
    actor, space = enter(request, workspace)
    run = runs.run_job_once(actor, space, job, key, only=only) if key else runs.run_job(actor, space, job, only=only)
    return answer(describe_run(run), 201)


@router.post("/workspaces/{workspace}/jobs/{job}/backfill", response={201: list[int]})
def backfill(request: HttpRequest, workspace: str, job: str, span: Span) -> HttpResponse:
    """Queues a run for each past slot in the span, both ends included, and answers with their ids."""
    return answer([run.id for run in runs.backfill(*enter(request, workspace), job, span.first, span.last)], 201)


@router.delete("/workspaces/{workspace}/jobs/{job}/backfill", response=list[int])
def cancel_backfill(request: HttpRequest, workspace: str, job: str) -> HttpResponse:
    return answer([run.id for run in runs.cancel_backfill(*enter(request, workspace), job)])


@router.put("/workspaces/{workspace}/jobs/{job}/owner", response=JobInfo)
def set_job_owner(request: HttpRequest, workspace: str, job: str, owner: Owner) -> HttpResponse:
    actor, space = enter(request, workspace)
    return answer(describe_job(space, members.set_job_owner(actor, space, job, owner.email)))


@router.post("/workspaces/{workspace}/jobs/{job}/webhook", response={201: dict[str, str]})
def new_webhook_secret(request: HttpRequest, workspace: str, job: str) -> HttpResponse:
    """The `secret` cannot be seen again, and the one before it stops working."""
    return answer({"secret": jobs.new_webhook_secret(*enter(request, workspace), job)}, 201)


@router.post("/workspaces/{workspace}/jobs/{job}/pause", response=JobInfo)
def pause_job(request: HttpRequest, workspace: str, job: str) -> HttpResponse:
    actor, space = enter(request, workspace)
    return answer(describe_job(space, jobs.pause_job(actor, space, job)))


@router.post("/workspaces/{workspace}/jobs/{job}/resume", response=JobInfo)
def resume_job(request: HttpRequest, workspace: str, job: str) -> HttpResponse:
    actor, space = enter(request, workspace)
    return answer(describe_job(space, jobs.resume_job(actor, space, job)))


@hooks.post("/{workspace}/{job}", response={202: dict[str, int]})
def call_webhook(request: HttpRequest, workspace: str, job: str, secret: str = "") -> HttpResponse:
    """Takes the job's own secret as a bearer token or, from a sender that cannot set headers, as `secret`."""
    bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
    return answer({"id": runs.run_by_webhook(workspace, job, secret or bearer).id}, 202)
