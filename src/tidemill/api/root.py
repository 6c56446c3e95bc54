"""The API's routers, and its one shape of error."""

from django.db import Error as DatabaseFault
from django.http import HttpRequest, HttpResponse
from ninja.errors import AuthenticationError, HttpError, ValidationError

from tidemill.actions.passwords import Throttled
from tidemill.api import definitions, forecast, jobs, people, reports, runs, search, sql, syncs, uploads
from tidemill.api.base import Problem, Token, answer
from tidemill.api.docs import DescribedApi, OfflineDocs
from tidemill.core.errors import Conflict, Forbidden, NotFound, TidemillError
from tidemill.store.database import OUTAGE, is_outage

STATUSES = {Throttled: 429, Forbidden: 403, NotFound: 404, Conflict: 409}

api = DescribedApi(title="Tidemill", version="1", auth=Token(), docs=OfflineDocs())
api.add_router("/hooks", jobs.hooks)
for module in (definitions, forecast, jobs, runs, syncs, uploads, sql, search, reports, people):
    api.add_router("", module.router)


@api.exception_handler(TidemillError)
def _refused(request: HttpRequest, error: Exception) -> HttpResponse:
    return answer(Problem(str(error)), next((code for kind, code in STATUSES.items() if isinstance(error, kind)), 400))


@api.exception_handler(DatabaseFault)
def _outage(request: HttpRequest, error: Exception) -> HttpResponse:
    if not is_outage(error):
        raise error
    return answer(Problem(OUTAGE), 503)


@api.exception_handler(AuthenticationError)
def _unknown_caller(request: HttpRequest, error: Exception) -> HttpResponse:
    response = answer(Problem("Send 'Authorization: Bearer TOKEN'. `tidemill token create EMAIL` makes one."), 401)
    response["WWW-Authenticate"] = "Bearer"
    return response


@api.exception_handler(ValidationError)
def _malformed(request: HttpRequest, error: ValidationError) -> HttpResponse:
    return answer(Problem("; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors)), 422)


@api.exception_handler(HttpError)
def _unreadable(request: HttpRequest, error: HttpError) -> HttpResponse:
    return answer(Problem(str(error)), error.status_code)


@api.exception_handler(UnicodeEncodeError)
def _not_text(request: HttpRequest, error: Exception) -> HttpResponse:
    return answer(Problem("The request holds half of a surrogate pair, which is not text. Send valid Unicode."), 400)
