"""SQL over HTTP."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import Router, Schema

from tidemill.actions.sql import read_sql
from tidemill.api.base import enter
from tidemill.core.errors import BadInput

router = Router(tags=["sql"])
MAX_BYTES = 100_000_000


class Statement(Schema):
    sql: str


@router.post("/workspaces/{workspace}/sql", response=list[dict[str, Any]])
def run_sql(request: HttpRequest, workspace: str, statement: Statement) -> HttpResponse:
    """Answers with a list of rows, each an object."""
    from tidemill.warehouse.json import json_array  # Arrow is loaded only if someone queries

    # Gathered rather than streamed, so that an error in a late row is still an error.
    body = bytearray()
    with read_sql(*enter(request, workspace), statement.sql) as reader:
        for piece in json_array(reader):
            body += piece
            if len(body) > MAX_BYTES:
                raise BadInput(f"The result is over {MAX_BYTES // 10**6} MB. Add a LIMIT, or deliver it as a file.")
    return HttpResponse(bytes(body), content_type="application/json")
