"""The Pipeline page: jobs in four columns, or one job's flow."""

from collections.abc import Callable
from dataclasses import dataclass

from django.http import HttpResponse

from tidemill.core.graph import reach
from tidemill.core.states import JobState
from tidemill.store.queries.glances import Glance, glance_at
from tidemill.store.queries.history import runs_under_way
from tidemill.store.queries.jobs import describe_jobs, jobs_of
from tidemill.web import board
from tidemill.web.paging import Window, window
from tidemill.web.templating import STAGES
from tidemill.web.views.inspector import inspect
from tidemill.web.views.when import picker
from tidemill.web.visit import Visit, page
from tidemill.web.when import When

STATUSES: dict[str, Callable[[Glance], bool]] = {
    "attention": lambda job: job.needs_attention,
    "active": lambda job: job.state is JobState.ACTIVE,
    "paused": lambda job: job.state is JobState.PAUSED,
}
# Marks a table among the names of jobs, which cannot hold it.
TABLE = ":"

Jobs = dict[str, Glance]
Links = list[tuple[str, str]]


@dataclass
class Column:
    # The name under which its first row is kept in the address.
    key: str
    label: str
    icon: str
    names: Window[str]


@page
def pipeline(visit: Visit) -> HttpResponse:
    jobs = glance_at(visit.workspace)
    selected = visit.choice("job", jobs)
    readers: dict[str, list[str]] = {name: [] for name in jobs}
    for name, job in jobs.items():
        for source in job.sketch.upstream:
            readers.get(source, []).append(name)
    flow = bool(selected and visit.text("flow"))
    columns, links = _flow(visit, jobs, readers, selected) if flow else _whole(visit, jobs, readers, selected)
    cells = {name: (x, y) for x, column in enumerate(columns) for y, name in enumerate(column.names.items)}
    troubled = [name for name, job in jobs.items() if job.needs_attention]
    wanted = [jobs[name].sketch.id for name in (*cells, selected) if name in jobs]
    infos = {job.name: job for job in describe_jobs(visit.workspace, jobs_of(visit.workspace).filter(id__in=wanted))}
    inspector = inspect(visit, infos[selected]) if selected in infos else None
    return visit.render(
        "pipeline/page.html",
        jobs=jobs,
        infos=infos,
        running={run.job: run for run in runs_under_way(visit.workspace.id) if run.started},
        counts={stage: sum(job.sketch.stage == stage for job in jobs.values()) for stage in STAGES},
        troubled=len(troubled),
        columns=columns,
        edges=_edges(links, cells, jobs, reach(readers, troubled), selected),
        sources={source for source, _ in links},
        targets={target for _, target in links},
        flow=flow,
        selected=selected,
        inspector=inspector,
        picker=picker(visit, When.of_job(inspector.row.current.definition, visit.workspace.limits), selected)
        if inspector and visit.text("edit") and visit.can_change
        else None,
    )


def _whole(visit: Visit, jobs: Jobs, readers: dict[str, list[str]], selected: str) -> tuple[list[Column], Links]:
    text, status = visit.text("q"), STATUSES.get(visit.text("status"))
    found = [job.sketch for job in jobs.values() if (not status or status(job)) and job.sketch.matches(text)]
    columns = []
    rows: dict[str, int] = {}
    for stage, icon in STAGES.items():
        # Each stands near what feeds it, so that few lines cross.
        own = [job for job in found if job.stage == stage]
        own.sort(key=lambda job: min((rows[name] for name in job.upstream if name in rows), default=len(jobs)))
        names = [job.name for job in own]
        rows |= {name: row for row, name in enumerate(names)}
        start = visit.number(stage)
        if start is None and selected in names:
            start = rows[selected] // board.ROWS * board.ROWS
        columns.append(Column(stage, stage.capitalize(), icon, window(names, start, board.ROWS)))
    shown = [name for column in columns for name in column.names.items]
    links = [(source, name) for name in shown for source in jobs[name].sketch.upstream]
    return columns, links + [(name, reader) for name in shown for reader in readers[name]]


def _flow(visit: Visit, jobs: Jobs, readers: dict[str, list[str]], selected: str) -> tuple[list[Column], Links]:
    job = jobs[selected].sketch
    sources = [name for name in job.upstream if name in jobs]
    tables = [TABLE + table for table in job.outline.writes]
    links = [(source, selected) for source in sources] + [(selected, table) for table in tables]
    for reader in readers[selected]:
        read = [table for table in tables if table.removeprefix(TABLE) in jobs[reader].sketch.outline.reads]
        links += [(source, reader) for source in read or [selected]]
    columns = [
        ("before", "Waits for", "clock", sources),
        ("own", "Selected", STAGES[job.stage], [selected]),
        ("tables", "Refreshes", "table-2", tables),
        ("readers", "Read by", "eye", [name for name in readers[selected] if name not in sources]),
    ]
    return [
        Column(key, label, icon, window(names, visit.number(key), board.ROWS)) for key, label, icon, names in columns
    ], links


def _edges(links: Links, cells: dict[str, board.Cell], jobs: Jobs, cut_off: set[str], selected: str) -> dict[str, str]:
    """Each path, with its classes."""
    edges, taken = {}, set(cells.values())
    for source, target in links:
        if source in cells or target in cells:
            if any(name in jobs and jobs[name].state is not JobState.ACTIVE for name in (source, target)):
                classes = "edge--idle"
            elif source in cut_off:
                classes = "edge--impact edge--selected" if selected in (source, target) else "edge--impact"
            else:
                classes = "edge--near" if selected in (source, target) else ""
            edges[board.route(cells.get(source), cells.get(target), taken)] = classes
    return edges
