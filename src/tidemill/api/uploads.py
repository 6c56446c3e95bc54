"""Files that are uploaded to sync."""

from dataclasses import dataclass
from datetime import datetime
from typing import IO, cast

from django.http import HttpRequest, HttpResponse
from ninja import Router

from tidemill.actions import uploads
from tidemill.api.base import answer, done, enter

router = Router(tags=["syncs"])
PATH = "/workspaces/{workspace}/uploads"
BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": {"schema": {}}}}}


@dataclass
class Upload:
    name: str
    bytes: int
    uploaded: datetime


@router.get(PATH, response=list[Upload])
def list_uploads(request: HttpRequest, workspace: str) -> HttpResponse:
    return answer([Upload(*entry) for entry in uploads.list_uploads(*enter(request, workspace))])


@router.put(f"{PATH}/{{name}}", response=dict[str, str], openapi_extra=BODY)
def upload_file(request: HttpRequest, workspace: str, name: str) -> HttpResponse:
    """The body is the file, which replaces one of that name. Answers with the `connection` that reads it."""
    content, size = cast(IO[bytes], request), int(request.META.get("CONTENT_LENGTH") or 0)
    return answer({"connection": uploads.upload_file(*enter(request, workspace), name, content, size, replace=True)})


@router.delete(f"{PATH}/{{name}}", response={204: None})
def remove_upload(request: HttpRequest, workspace: str, name: str) -> HttpResponse:
    uploads.remove_upload(*enter(request, workspace), name)
    return done()
