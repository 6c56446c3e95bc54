"""Searching an index."""

from typing import Annotated, Any

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router, Schema
from pydantic import Field

from tidemill.actions.search import search
from tidemill.api.base import answer, enter

router = Router(tags=["search"])


class Found(Schema):
    total: int
    rows: list[dict[str, Any]]


class Question(Schema):
    q: str = ""
    filter: list[str] = Field(default_factory=list, description="Each is column=value")
    limit: Annotated[int, Field(ge=1, le=1000)] = 20
    offset: Annotated[int, Field(ge=0)] = 0


@router.get("/workspaces/{workspace}/jobs/{job}/search", response=Found)
def search_index(request: HttpRequest, workspace: str, job: str, asked: Query[Question]) -> HttpResponse:
    """The best rows first. Each has the index's columns, `_score`, and `_snippets` for the columns that match."""
    return answer(search(*enter(request, workspace), job, asked.q, asked.filter, asked.limit, asked.offset))
