"""Reports and alerts."""

from pathlib import Path

from django.http import FileResponse, HttpRequest, HttpResponse
from ninja import Router

from tidemill.actions.reports import preview_report, send_test
from tidemill.api.base import FILE, answer, enter
from tidemill.store.queries.alerts import AlertInfo, list_alerts
from tidemill.store.queries.runs import find_run
from tidemill.store.reports import linked_report, report_file

router = Router(tags=["reports"])


def download(file: Path) -> FileResponse:
    return FileResponse(file.open("rb"), as_attachment=True, headers={"Cache-Control": "private, no-store"})


@router.get("/workspaces/{workspace}/runs/{id}/report", openapi_extra=FILE)
def get_report(request: HttpRequest, workspace: str, id: int) -> FileResponse:
    """The file that the run sent."""
    _, space = enter(request, workspace)
    return download(report_file(find_run(space, id)))


@router.get("/reports/{token}", auth=None, openapi_extra=FILE)
def get_linked_report(request: HttpRequest, token: str) -> FileResponse:
    """What a message links to when it cannot carry the file."""
    return download(linked_report(token))


@router.post("/workspaces/{workspace}/jobs/{job}/preview", response=dict[str, str])
def preview(request: HttpRequest, workspace: str, job: str) -> HttpResponse:
    """The message as it would be sent now: `subject`, `text` and `html`."""
    with preview_report(*enter(request, workspace), job) as (letter, file):
        message = letter.as_message("", file, None)
    return answer({"subject": message.subject, "text": message.text, "html": letter.as_html()})


@router.post("/workspaces/{workspace}/jobs/{job}/test", response=dict[str, str])
def send_test_to_me(request: HttpRequest, workspace: str, job: str) -> HttpResponse:
    return answer({"sent_to": send_test(*enter(request, workspace), job)})


@router.get("/workspaces/{workspace}/alerts", response=list[AlertInfo])
def get_alerts(request: HttpRequest, workspace: str) -> HttpResponse:
    """The latest, newest first, each with how its sending stands."""
    _, space = enter(request, workspace)
    return answer(list_alerts(space))
