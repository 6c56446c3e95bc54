"""Models, by knowledge graph: what each holds, where it comes from, and its cache."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect

from tidemill.actions.caches import CacheState, cache_states
from tidemill.actions.definitions import NEW, find_item, remove_definition
from tidemill.actions.sql import SqlSession
from tidemill.core.errors import BadInput, NotFound, TidemillError
from tidemill.spec import syntax
from tidemill.spec.cache import model_step
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.spec.lineage import Catalog
from tidemill.spec.models import READ_ONLY_KINDS, Model
from tidemill.spec.scope import Scope
from tidemill.store.models import Role, Run
from tidemill.store.queries.glances import glance_at
from tidemill.store.queries.runs import describe_runs, runs_of
from tidemill.store.requests import await_scheduler
from tidemill.store.runtime import runtime_of
from tidemill.web import lineage
from tidemill.web.forms import Form, Hint
from tidemill.web.paging import window
from tidemill.web.queries import Query
from tidemill.web.samples import sample_of, select_all
from tidemill.web.views.names import tables_of
from tidemill.web.visit import Visit, action, form_page, page

LISTED, ROWS, PREVIEW_SECONDS = 200, 100, 15
TABS = ("overview", "preview", "columns", "lineage")
STATEMENTS = {
    "cache": "cache {kind} {name}",
    "refresh": "refresh cache {name}",
    "rebuild": "refresh cache {name} full",
    "uncache": "drop cache {name}",
}


@page
def models(visit: Visit) -> HttpResponse:
    known = runtime_of(visit.workspace).models
    text, graph = visit.text("q").casefold(), visit.text("graph")
    names = [
        name
        for name in sorted(known, key=lambda name: name.lower().split("."))
        if graph in ("", name.partition(".")[0]) and text in f"{name}\n{known[name].description or ''}".casefold()
    ]
    selected = visit.choice("model", known)
    # Before the caches, so that a run which is shown as ended has its effect shown too.
    panel = _panel(visit, selected, known) if selected else {}
    cache = known[selected].cache if selected else None
    states, troubles = dict[str, CacheState](), {}
    for connection in {WAREHOUSE, cache.connection if cache else WAREHOUSE}:
        try:
            states |= cache_states(visit.actor, visit.workspace, connection)
        except TidemillError as error:
            troubles[connection] = str(error)
    return visit.render(
        "models/page.html",
        models=known,
        listed=window(names, visit.number("start"), LISTED),
        graphs=sorted({name.partition(".")[0] for name in known}),
        states=states,
        troubles=troubles,
        selected=selected,
        **panel,
    )


def _panel(visit: Visit, name: str, known: dict[str, Model]) -> dict[str, Any]:
    jobs, tab, model = glance_at(visit.workspace), visit.choice("tab", TABS, TABS[0]), known[name]
    graph = lineage.graph_of(known, jobs)
    builds = runs_of(visit.workspace).filter(id=visit.number("run") or 0)
    home = model.cache.connection if model.cache else model.connection
    mark = syntax.quote_mark(syntax.dialect_of(runtime_of(visit.workspace).connection(home)))
    named = model.cache or home == WAREHOUSE
    table = ".".join(f"{mark}{part}{mark}" for part in name.lower().split("."))
    select = f"select * from {table}" if named else _unfolded(visit, name, mark)
    shown: dict[str, Any] = {"tab": tab, "tabs": TABS, "jobs": jobs, "home": home}
    shown["select"] = select_all(name) if named else select
    if tab == "preview":
        shown |= _preview(visit, home, f"{select} limit {ROWS}")
    elif tab == "columns":
        listed = _columns(visit, home, name) if named else {}
        shown |= listed or _preview(visit, home, f"{select} limit 0")
    elif tab == "lineage":
        shown["drawing"] = lineage.draw(graph, name)
    return shown | {
        "readers": lineage.readers_of(graph, name),
        "builders": [job for job in jobs.values() if name in job.sketch.outline.models],
        "run": next(iter(describe_runs(builds, steps=False)), None),
    }


def _unfolded(visit: Visit, name: str, mark: str) -> str:
    """Outside the warehouse, only a cache can be read by its name."""
    runtime = runtime_of(visit.workspace)
    connections = {each: runtime.connection(each) for each in runtime.connection_data}
    step = model_step(name, Scope("", "", connections, runtime.models), Catalog(runtime.models))
    live = ",\n".join(f"{mark}{other}{mark} as ({sql}\n)" for other, sql in step.live.items())
    return f"{f'with {live} ' if live else ''}select * from ({step.sql}\n) as model"


def _columns(visit: Visit, connection: str, name: str) -> dict[str, Any]:
    try:
        tables = {table.lower(): columns for table, columns in tables_of(visit, connection).items()}
    except TidemillError:
        return {}
    return {"columns": columns.items(), "trouble": ""} if (columns := tables.get(name.lower())) else {}


def _preview(visit: Visit, connection: str, sql: str) -> dict[str, Any]:
    if runtime_of(visit.workspace).connection(connection).kind in READ_ONLY_KINDS:
        return {"trouble": f"A mapping on {connection} can be read once it is cached."}
    query = Query(visit.actor, visit.workspace, connection, sql, reads_only=True)
    if not query.wait(PREVIEW_SECONDS):
        query.cancel()
        return {"trouble": f"It gave no rows in {PREVIEW_SECONDS} seconds. Cache it, or run it on the SQL page."}
    if query.rows is None:
        return {"trouble": query.error}
    sample = sample_of(query.rows.slice(0, ROWS))
    return {"sample": sample, "columns": sample.columns, "trouble": ""}


@form_page
def edit(visit: Visit, name: str = "") -> HttpResponse:
    runtime, posted = runtime_of(visit.workspace), visit.request.POST
    connections = {each: runtime.connection(each) for each in runtime.connection_data}
    warehouses = [each for each, found in connections.items() if "warehouse" in found.connectors]
    sources = [each for each, found in connections.items() if found.kind in READ_ONLY_KINDS]
    given = {key: visit.text(key) for key in ("sql", "connection") if visit.text(key)}
    stored, stamp = find_item(visit.workspace, "model", name) if name else (given, NEW)
    hints = {
        "sql": Hint("sql", description="One SELECT"),
        "kind": Hint(description="A mapping selects from a connection's tables, and a view from other models"),
        "connection": Hint(choices=warehouses + sources),
        "cache": Hint(label="Cache it as a table"),
        "cache.connection": Hint(label="Kept in", choices=warehouses),
        "checks": Hint(label="Check its rows"),
        "checks.sql.*": Hint("sql"),
        "checks.warn.sql.*": Hint("sql"),
    }
    form, shown = Form(Model, stored, posted, stamp, hints), {}
    form.name.description = "A knowledge graph, a dot and a name, as in sales.daily"
    if posted.get("do") == "preview":
        connection = form["connection"].value or WAREHOUSE
        shown = _preview(visit, connection, form["sql"].value or "")
    elif visit.request.method == "POST" and form.save(visit, "model", saved := name or form.name.value or ""):
        return redirect(visit.url("models", model=saved))
    return visit.render("models/edit.html", form=form, name=name, **shown)


@action
def change_cache(visit: Visit, name: str) -> HttpResponse:
    visit.actor.require(Role.ADMIN, visit.workspace, "change a cache")
    if (model := runtime_of(visit.workspace).models.get(name)) is None:
        raise NotFound(f"No model is named '{name}'.")
    if not (verb := visit.choice("do", STATEMENTS)):
        raise BadInput(f"Say what to do: {', '.join(STATEMENTS)}.")
    with SqlSession(visit.actor, visit.workspace) as session:
        run = session.execute(STATEMENTS[verb].format(kind=model.kind, name=f'"{name}"'))
    assert isinstance(run, Run)
    await_scheduler()
    return redirect(visit.url("models", model=name, run=run.id))


@action
def remove(visit: Visit, name: str) -> HttpResponse:
    remove_definition(visit.actor, visit.workspace, "model", name, confirmed=True)
    return redirect(visit.url("models"))
