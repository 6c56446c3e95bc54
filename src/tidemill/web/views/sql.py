"""The SQL page."""

from datetime import datetime

from django.http import FileResponse, HttpResponse
from django.shortcuts import redirect

from tidemill.core.errors import BadInput, NotFound, TidemillError
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.store.runtime import runtime_of
from tidemill.web.paging import window
from tidemill.web.queries import Query, own_queries, start_query
from tidemill.web.samples import sample_of
from tidemill.web.views.names import tables_of
from tidemill.web.visit import Visit, action, page

ROWS, TABLES = 100, 200
REMEMBERED, LONGEST_REMEMBERED = 30, 10_000
# A quick query is answered by the request that starts it.
QUICK_SECONDS = 1
LONGEST_ADDRESS = 30_000
SAVED_AS = {"model": ("new_model", None), "job": ("new_job", "custom SQL"), "delivery": ("new_job", "delivery")}


@page
def sql(visit: Visit) -> HttpResponse:
    runtime, queries = runtime_of(visit.workspace), own_queries(visit.actor, visit.workspace)
    offered = [name for name in runtime.connection_data if "warehouse" in runtime.connection(name).connectors]
    connection = visit.choice("connection", offered if visit.can_change else (), WAREHOUSE)
    query = queries.get(visit.text("query"))
    # Read once: it may end while the page is being made.
    running = query is not None and query.ended is None
    rows = query.rows if query and not running else None
    places = window(range(rows.num_rows), visit.number("start"), ROWS) if rows is not None else None
    history = [each | {"at": datetime.fromisoformat(each["at"])} for each in _history(visit)]
    remembered = next((each["sql"] for each in history if each["id"] == visit.text("query")), "")
    tables, trouble = {}, ""
    if visit.text("side") != "history":
        try:
            tables = tables_of(visit, connection)
        except TidemillError as error:
            trouble = str(error)
    return visit.render(
        "sql/page.html",
        connections=offered if visit.can_change else [WAREHOUSE],
        connection=connection,
        text=query.sql if query else remembered or visit.text("sql"),
        query=query,
        running=running,
        places=places,
        sample=sample_of(rows.slice(places.start, ROWS)) if rows is not None and places else None,
        history=history,
        queries=queries,
        tables=tables,
        found=window([name for name in tables if visit.text("q").casefold() in name.casefold()], 0, TABLES),
        trouble=trouble,
    )


@action
def run(visit: Visit) -> HttpResponse:
    posted = visit.request.POST
    text, connection = posted.get("sql", "").replace("\r\n", "\n"), posted.get("connection") or WAREHOUSE
    other = None if connection == WAREHOUSE else connection
    if not text.strip():
        raise BadInput("Type some SQL first.")
    if target := SAVED_AS.get(posted.get("save", "")):
        if len(address := visit.url(target[0], type=target[1], sql=text, connection=other)) > LONGEST_ADDRESS:
            raise BadInput("This SQL is too long to carry over. Copy it into a new model or job.")
        return redirect(address)
    query = start_query(visit.actor, visit.workspace, connection, text)
    _remember(visit, query)
    query.wait(QUICK_SECONDS)
    return redirect(visit.url("sql", query=query.id, connection=other, side=posted.get("side"), q=posted.get("q")))


@action
def cancel(visit: Visit, id: str) -> HttpResponse:
    _find(visit, id).cancel()
    return visit.back()


@page
def download(visit: Visit, id: str) -> FileResponse:
    file = _find(visit, id).as_csv(visit.actor, visit.workspace)
    return FileResponse(file, as_attachment=True, filename="query.csv")


def _find(visit: Visit, id: str) -> Query:
    if (query := own_queries(visit.actor, visit.workspace).get(id)) is None:
        raise NotFound("This query's result is no longer kept. Run it again.")
    return query


def _history(visit: Visit) -> list[dict[str, str]]:
    return list(visit.request.session.get(f"sql {visit.workspace.id}", []))


def _remember(visit: Visit, query: Query) -> None:
    if len(query.sql) <= LONGEST_REMEMBERED:
        text = runtime_of(visit.workspace).mask(query.sql)
        entry = {"id": query.id, "sql": text, "connection": query.connection, "at": query.started.isoformat()}
        others = [each for each in _history(visit) if (each["sql"], each["connection"]) != (text, query.connection)]
        visit.request.session[f"sql {visit.workspace.id}"] = [entry, *others][:REMEMBERED]
