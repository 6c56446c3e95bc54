"""Where the pages, the API and the health check are."""

from django.http import HttpRequest, JsonResponse
from django.urls import include, path

from tidemill.api.root import api
from tidemill.engine.scheduler import Scheduler
from tidemill.server.metrics import metrics


def healthz(request: HttpRequest) -> JsonResponse:
    alive = Scheduler.is_healthy()
    return JsonResponse({"status": "ok" if alive else "the scheduler has stalled"}, status=200 if alive else 503)


urlpatterns = [
    path("healthz", healthz),
    path("metrics", metrics),
    path("api/v1/", api.urls),
    path("", include("tidemill.web.urls")),
]
