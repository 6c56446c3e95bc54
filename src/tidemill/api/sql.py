"""SQL over HTTP."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import Router, Schema
lazy import pyarrow as pa

from tidemill.actions.caches import CacheState, cache_states
from tidemill.actions.sql import SqlSession
from tidemill.actions.trials import try_sql
from tidemill.api.base import Limit, answer, enter
from tidemill.core.errors import BadInput
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.store.models import Run
from tidemill.store.queries.runs import RunInfo, describe_run
lazy from tidemill.warehouse.json import json_array

router = Router(tags=["sql"])
MAX_BYTES = 100_000_000


class Script(Schema):
    sql: str
    connection: str = WAREHOUSE


class Statement(Script):
    wait: bool = True


def answer_rows(table: pa.Table) -> HttpResponse:
    return HttpResponse(b"".join(json_array(table.to_batches())), content_type="application/json")


@router.post("/workspaces/{workspace}/sql", response={200: list[dict[str, Any]], 202: RunInfo})
def run_sql(request: HttpRequest, workspace: str, statement: Statement) -> HttpResponse:
    """Answers with a list of rows, each an object.

    A cache statement or a write is a model run, and one row says how it went. Without `wait`, the run is the answer.
    """
    # Gathered rather than streamed, so that an error in a late row is still an error.
    body = bytearray()
    with SqlSession(*enter(request, workspace), statement.connection) as session:
        result = session.execute(statement.sql)
        if isinstance(result, Run):
            return answer([session.wait(result)]) if statement.wait else answer(describe_run(result), 202)
        for piece in json_array(result):
            body += piece
            if len(body) > MAX_BYTES:
                raise BadInput(f"The result is over {MAX_BYTES // 10**6} MB. Add a LIMIT, or deliver it as a file.")
    return HttpResponse(bytes(body), content_type="application/json")


@router.post("/workspaces/{workspace}/sql/test", response=list[dict[str, Any]])
def rehearse_sql(request: HttpRequest, workspace: str, script: Script, limit: Limit = 20) -> HttpResponse:
    """The first rows of a SELECT. Other statements are rolled back, and one row says what they would have done."""
    found = try_sql(*enter(request, workspace), script.sql, script.connection, limit)
    return answer([{"outcome": found}]) if isinstance(found, str) else answer_rows(found)


@router.get("/workspaces/{workspace}/caches", response=dict[str, CacheState])
def list_caches(request: HttpRequest, workspace: str, connection: str = WAREHOUSE) -> HttpResponse:
    """By model, when each cache was built and which of its inputs have been written since."""
    return answer(cache_states(*enter(request, workspace), connection))
