"""The Pipeline page: jobs in four columns, or one job's flow."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from django.http import HttpResponse

from tidemill.core.graph import reach
from tidemill.core.states import JobState
from tidemill.store.queries.glances import Glance, Roster, roster_of
from tidemill.store.queries.history import runs_under_way
from tidemill.store.queries.jobs import describe_jobs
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
    roster = roster_of(visit.workspace)
    jobs = roster.jobs
    selected = visit.choice("job", jobs)
    flow = bool(selected and visit.text("flow"))
    columns, links = _flow(visit, roster, selected) if flow else _whole(visit, roster, selected)
    cells = {name: (x, y) for x, column in enumerate(columns) for y, name in enumerate(column.names.items)}
    wanted = [jobs[name].sketch.id for name in (*cells, selected) if name in jobs]
    infos = {job.name: job for job in describe_jobs(visit.workspace, wanted)}
    inspector = inspect(visit, infos[selected]) if selected in infos else None
    return visit.render(
        "pipeline/page.html",
        jobs=jobs,
        infos=infos,
        running={run.job: run for run in runs_under_way(visit.workspace.id) if run.started},
        counts=roster.stages,
        troubled=len(roster.troubled),
        columns=columns,
        edges=_edges(links, cells, jobs, reach(roster.downstream, roster.troubled), selected),
        sources={source for source, _ in links},
        targets={target for _, target in links},
        flow=flow,
        selected=selected,
        inspector=inspector,
        picker=picker(visit, When.of_job(inspector.row.current.definition, visit.workspace.limits), selected)
        if inspector and visit.text("edit") and visit.can_change
        else None,
    )


def _whole(visit: Visit, roster: Roster, selected: str) -> tuple[list[Column], Links]:
    columns = []
    for stage, names in _arranged(roster, visit.text("q"), visit.choice("status", STATUSES)).items():
        start = visit.number(stage)
        if start is None and selected in names:
            start = names.index(selected) // board.ROWS * board.ROWS
        columns.append(Column(stage, stage.capitalize(), STAGES[stage], window(names, start, board.ROWS)))
    shown = [name for column in columns for name in column.names.items]
    links = [(source, name) for name in shown for source in roster.upstream[name]]
    return columns, links + [(name, reader) for name in shown for reader in roster.downstream[name]]


@lru_cache(maxsize=8)
def _arranged(roster: Roster, text: str, status: str) -> dict[str, list[str]]:
    """The jobs that match, by stage. Each stands near what feeds it, so that few lines cross."""
    jobs = roster.jobs.values()
    found = [job.sketch for job in jobs if (not status or STATUSES[status](job)) and job.sketch.matches(text)]
    columns = {}
    rows: dict[str, int] = {}
    for stage in STAGES:
        own = [job for job in found if job.stage == stage]
        own.sort(key=lambda job: min((rows[name] for name in job.upstream if name in rows), default=len(jobs)))
        columns[stage] = [job.name for job in own]
        rows |= {name: row for row, name in enumerate(columns[stage])}
    return columns


def _flow(visit: Visit, roster: Roster, selected: str) -> tuple[list[Column], Links]:
    jobs, readers = roster.jobs, roster.downstream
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
