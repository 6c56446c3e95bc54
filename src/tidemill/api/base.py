"""What all operations share: who is calling, and how answers are written."""

from dataclasses import dataclass
from typing import Any

import msgspec
from django.http import HttpRequest, HttpResponse
from ninja.security import HttpBearer

from tidemill.actions.actor import Actor
from tidemill.actions.people import actor_for_token
from tidemill.store.models import Workspace

# As `openapi_extra`, for an operation that answers with a file.
FILE = {"responses": {200: {"description": "The file", "content": {"*/*": {"schema": {"type": "string"}}}}}}


@dataclass
class Problem:
    error: str


class Token(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        return actor_for_token(token, "api")


def enter(request: HttpRequest, workspace: str) -> tuple[Actor, Workspace]:
    actor: Actor = getattr(request, "auth")  # noqa: B009
    return actor, actor.workspace(workspace)


def answer(value: Any, status: int = 200) -> HttpResponse:
    """The same encoder as the command line's, so both doors give the same JSON."""
    return HttpResponse(msgspec.json.encode(value), content_type="application/json", status=status)
