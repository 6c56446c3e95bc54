"""Trying an index as you type."""

from django.http import HttpResponse

from tidemill.actions.search import search as search_index
from tidemill.core.errors import BadInput, Conflict
from tidemill.store.queries.glances import glance_at
from tidemill.store.queries.jobs import find_job
from tidemill.web.paging import window
from tidemill.web.samples import cell
from tidemill.web.visit import Visit, page
lazy from tidemill.steps.index.search import MAX_DEPTH

ROWS = 20


@page
def search(visit: Visit) -> HttpResponse:
    indexes = {name: job for name, job in glance_at(visit.workspace).items() if job.sketch.outline.type == "index"}
    if not indexes:
        return visit.render("search.html", indexes=indexes)
    name = visit.choice("index", indexes, next(iter(indexes)))
    columns = find_job(visit.workspace, name).current.definition["index"].get("filters", [])
    filters = [f"{column}={value}" for column in columns if (value := visit.text(f"is.{column}"))]
    start = min(visit.number("start") or 0, MAX_DEPTH - ROWS)
    shared = {"indexes": indexes, "name": name, "filters": columns}
    try:
        found = search_index(visit.actor, visit.workspace, name, visit.text("q"), filters, ROWS, start)
    except (BadInput, Conflict) as trouble:
        return visit.render("search.html", **shared, trouble=str(trouble))
    hits = [
        (
            row["_snippets"],
            {column: cell(bytes(row[column])) for column in row if column not in ("_score", "_snippets")},
        )
        for row in found.rows
    ]
    places = window(range(min(found.total, MAX_DEPTH)), start, ROWS)
    return visit.render("search.html", **shared, trouble=None, hits=hits, total=found.total, places=places)
