"""Extracts, cursors and sources."""

from typing import Annotated, Any

from django.http import FileResponse, HttpRequest, HttpResponse
from ninja import Router, Schema
from pydantic import Field

from tidemill.actions import connections, cursors, extracts
from tidemill.api.base import FILE, Limit, answer, enter
from tidemill.api.sql import answer_rows
from tidemill.steps.sync.position import Position
from tidemill.store.queries.runs import LARGEST_ID, ExtractInfo, RunInfo, describe_run

router = Router(tags=["syncs"])
Rows = list[dict[str, Any]]
CURSORS = "/workspaces/{workspace}/jobs/{job}/cursors"
CONNECTION = "/workspaces/{workspace}/connections/{name}"


class NewCursor(Schema):
    cursor: str


class SourceTable(Schema):
    table: str
    options: dict[str, Any] = Field(default_factory=dict, description="As under a sync's `tables`")


@router.post("/workspaces/{workspace}/runs/{id}/refetch", response={201: RunInfo})
def refetch_run(request: HttpRequest, workspace: str, id: int) -> HttpResponse:
    """Answers with a new run over the same range. The old one leaves the lists."""
    return answer(describe_run(extracts.refetch_run(*enter(request, workspace), id)), 201)


@router.get("/workspaces/{workspace}/runs/{id}/extracts", response=list[ExtractInfo])
def list_extracts(request: HttpRequest, workspace: str, id: int) -> HttpResponse:
    return answer(extracts.list_extracts(*enter(request, workspace), id))


@router.get("/workspaces/{workspace}/extracts/{id}/rows", response=Rows)
def preview_extract(
    request: HttpRequest,
    workspace: str,
    id: int,
    offset: Annotated[int, Field(ge=0, le=LARGEST_ID)] = 0,
    limit: Limit = 100,
) -> HttpResponse:
    return answer_rows(extracts.preview_extract(*enter(request, workspace), id, offset, limit).rows)


@router.get("/workspaces/{workspace}/extracts/{id}/file", openapi_extra=FILE)
def download_extract(
    request: HttpRequest, workspace: str, id: int, format: extracts.Format = "parquet"
) -> FileResponse:
    name, file = extracts.download_extract(*enter(request, workspace), id, format)
    return FileResponse(file, as_attachment=True, filename=name)


@router.get(CURSORS, response=list[Position])
def view_cursors(request: HttpRequest, workspace: str, job: str, table: str | None = None) -> HttpResponse:
    """One for each table and destination."""
    return answer(cursors.view_cursors(*enter(request, workspace), job, table))


@router.put(f"{CURSORS}/{{table}}", response=list[Position])
def set_cursor(request: HttpRequest, workspace: str, job: str, table: str, body: NewCursor) -> HttpResponse:
    """The next run starts from this value."""
    return answer(cursors.set_cursor(*enter(request, workspace), job, table, body.cursor))


@router.delete(f"{CURSORS}/{{table}}", response=list[Position])
def reset_cursor(request: HttpRequest, workspace: str, job: str, table: str, rebuild: bool = False) -> HttpResponse:
    """The next run reads everything. With `rebuild`, it also replaces the table's rows and types."""
    return answer(cursors.reset_cursor(*enter(request, workspace), job, table, rebuild=rebuild))


@router.post(f"{CONNECTION}/test", response=dict[str, str])
def check_connection(request: HttpRequest, workspace: str, name: str) -> HttpResponse:
    """Answers with what it `found`, or with an error that names the cause."""
    return answer({"found": connections.check_connection(*enter(request, workspace), name)})


@router.get(f"{CONNECTION}/tables", response=list[str])
def list_tables(request: HttpRequest, workspace: str, name: str) -> HttpResponse:
    return answer(connections.list_tables(*enter(request, workspace), name))


@router.post(f"{CONNECTION}/columns", response=dict[str, str])
def list_columns(request: HttpRequest, workspace: str, name: str, body: SourceTable) -> HttpResponse:
    """The type of each column."""
    return answer(connections.list_columns(*enter(request, workspace), name, body.table, body.options))


@router.post(f"{CONNECTION}/preview", response=Rows)
def preview_table(
    request: HttpRequest, workspace: str, name: str, body: SourceTable, limit: Limit = 100
) -> HttpResponse:
    """The first rows that a sync would fetch."""
    return answer_rows(connections.preview_table(*enter(request, workspace), name, body.table, body.options, limit))
