"""Gives the API's one shape to the errors that never reach an operation: no such path, too large, a crash."""

import re
from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from tidemill.api.base import Problem, answer

# A webhook's body is never read, and an upload goes to disk.
NOT_HELD = re.compile(r"/api/v1/(hooks|workspaces/[^/]+/uploads)/")
WORDS = {
    400: "The request is malformed, or names a host that this instance does not serve.",
    404: "There is no such operation. /api/v1/docs lists them.",
    405: "This path does not take that method. /api/v1/docs lists the operations.",
    500: "Tidemill met a fault. Its log has the details.",
}


class OneShape:
    def __init__(self, respond: Callable[[HttpRequest], HttpResponse]) -> None:
        self._respond = respond

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if not request.path.startswith("/api/"):
            return self._respond(request)
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE or 0
        if int(request.META.get("CONTENT_LENGTH") or 0) > limit and not NOT_HELD.match(request.path):
            return answer(Problem(f"The request is over {limit // 10**6} MB. Send less."), 413)
        response = self._respond(request)
        if response.status_code < 400 or response.get("Content-Type") == "application/json":
            return response
        shaped = answer(Problem(WORDS.get(response.status_code, response.reason_phrase)), response.status_code)
        if "Allow" in response:
            shaped["Allow"] = response["Allow"]
        return shaped
