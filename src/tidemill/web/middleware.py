"""What every answer has in common: the content security policy, and refusals in words."""

import gc
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from tidemill.actions.passwords import Throttled
from tidemill.core.errors import Conflict, Forbidden, NotFound, TidemillError
from tidemill.store.database import OUTAGE, is_outage

# Style attributes carry positions and sizes. No script is ever inline.
POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src-attr 'unsafe-inline'; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
REFUSALS = {
    Throttled: (429, "Too many tries"),
    Forbidden: (403, "Not allowed"),
    NotFound: (404, "Not found"),
    Conflict: (409, "That cannot be done now"),
}


class Guard:
    def __init__(self, respond: Callable[[HttpRequest], HttpResponse]) -> None:
        self._respond = respond
        # All is imported by now. A full collection that went through it again would stall a page and the scheduler.
        gc.freeze()

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self._respond(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if is_outage(error):  # in plain text, since a page would need the database
            return HttpResponse(OUTAGE, content_type="text/plain", status=503, headers={"Retry-After": "2"})
        if not isinstance(error, TidemillError):
            return None
        status, heading = REFUSALS.get(type(error), (400, "That cannot be done"))
        if "HX-Request" in request.headers:
            return HttpResponse(str(error), content_type="text/plain; charset=utf-8", status=status)
        return render(request, "error.html", {"heading": heading, "message": str(error)}, status=status)
