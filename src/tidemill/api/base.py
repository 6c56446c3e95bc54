"""What all operations share: who is calling, and how answers are written."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import msgspec
from django.http import HttpRequest, HttpResponse
from ninja.security import HttpBearer
from pydantic import AwareDatetime, Field

from tidemill.actions.actor import Actor
from tidemill.actions.people import actor_for_token
from tidemill.store.models import Workspace
from tidemill.store.queries.runs import LARGEST_ID

Before = Annotated[int | None, Field(ge=1, le=LARGEST_ID, description="The last id of the page before")]
Instant = Annotated[AwareDatetime, Field(ge=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(9000, 1, 1, tzinfo=UTC))]
Limit = Annotated[int, Field(ge=1, le=1000)]
# As `openapi_extra`, for an operation that answers with a file.
FILE = {"responses": {200: {"description": "The file", "content": {"*/*": {"schema": {}}}}}}


@dataclass
class Problem:
    error: str

    def __post_init__(self) -> None:
        # It may quote a request, whose JSON can hold half of a surrogate pair.
        self.error = self.error.encode(errors="replace").decode()


class Token(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        return actor_for_token(token, "api")


def caller(request: HttpRequest) -> Actor:
    actor: Actor = getattr(request, "auth")  # noqa: B009
    return actor


def enter(request: HttpRequest, workspace: str) -> tuple[Actor, Workspace]:
    return (actor := caller(request)), actor.workspace(workspace)


def answer(value: Any, status: int = 200) -> HttpResponse:
    """The same encoder as the command line's, so both doors give the same JSON."""
    return HttpResponse(msgspec.json.encode(value), content_type="application/json", status=status)


def answer_page(request: HttpRequest, items: Sequence[Any], limit: int) -> HttpResponse:
    """Of things with ids, newest first."""
    response = answer(items)
    if len(items) >= limit:
        query = urlencode(request.GET.dict() | {"before": items[-1].id})
        response["Link"] = f'<{quote(request.path)}?{query}>; rel="next"'
    return response


def done() -> HttpResponse:
    return HttpResponse(status=204)
