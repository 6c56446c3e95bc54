"""A sync's extracts: their rows, their files, and fetching them again."""

from django.http import FileResponse, HttpResponse
from django.shortcuts import redirect

from tidemill.actions import extracts
from tidemill.store.queries.runs import describe_runs, find_run
from tidemill.store.requests import await_scheduler
from tidemill.web.paging import window
from tidemill.web.samples import sample_of
from tidemill.web.visit import Visit, action, page

ROWS = 100


@page
def extract(visit: Visit, id: int) -> HttpResponse:
    found = extracts.find_extract(visit.actor, visit.workspace, id)
    places = window(range(found.rows), visit.number("start"), ROWS)
    preview = extracts.preview_extract(visit.actor, visit.workspace, id, places.start, ROWS)
    return visit.render(
        "run/extract.html",
        run=describe_runs([find_run(visit.workspace, found.run_id)], steps=False)[0],
        extract=preview.extract,
        rows=sample_of(preview.rows),
        places=places,
    )


@page
def download(visit: Visit, id: int) -> FileResponse:
    as_csv = visit.text("format") == "csv"
    name, file = extracts.download_extract(visit.actor, visit.workspace, id, "csv" if as_csv else "parquet")
    return FileResponse(file, as_attachment=True, filename=name)


@action
def refetch(visit: Visit, id: int) -> HttpResponse:
    """The old run leaves the lists, so the page moves on to the new one."""
    run = extracts.refetch_run(visit.actor, visit.workspace, id)
    await_scheduler()
    return redirect(visit.url("run", run.id))
