"""A new job, in three tabs. Nothing is stored until the end: the form carries every answer so far."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect
from pydantic import Field, TypeAdapter

from tidemill.actions.definitions import find_item, save_definition
from tidemill.core.errors import BadInput
from tidemill.spec.base import Definition, Duration, Name
from tidemill.spec.cache import Refresh
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.spec.deliver import Deliver
from tidemill.spec.index import Index
from tidemill.spec.job import Job
from tidemill.spec.models import Cache, Model
from tidemill.spec.sync import Sync
from tidemill.store.definitions import Item
from tidemill.store.queries.jobs import jobs_of
from tidemill.web.forms import ROOT, Form, Hint
from tidemill.web.samples import select_all
from tidemill.web.views.jobs import work
from tidemill.web.views.jobs.caches import cache_standing
from tidemill.web.views.when import picker
from tidemill.web.visit import Visit, form_page
from tidemill.web.when import When

# Each with its icon, what it is for, and the key of the form that says what it does.
TYPES = {
    "sync": ("arrow-down-to-line", "Bring a source’s tables in", "sync"),
    "cache": ("database-zap", "Keep a model’s rows in a table", "cache"),
    "custom SQL": ("code-xml", "Run statements of your own", "sql"),
    "workflow": ("workflow", "Link several steps", "steps"),
    "index": ("text-search", "Make rows searchable", "index"),
    "delivery": ("send", "Send a report", "deliver"),
}
BY_STAGE = {"sync": "sync", "transform": "cache", "index": "index", "deliver": "delivery"}
TABS = {"information": "Information", "work": "What it does", "when": "When"}
INFORMATION = ("title", "graph", "kind", "model", "connection", "sync.from", "index.connection", "deliver.connection")
# The only step of a job of custom SQL.
STEP = "sql"


class FirstStep(Definition):
    sql: str


class Draft(Definition):
    """All that the tabs may ask. Where a key is also a job's, its mistakes find their fields by themselves."""

    title: str | None = Field(None, description="Shown to people. Default: the name")
    type: str
    graph: str | None = None
    kind: str | None = None
    model: str
    connection: str = WAREHOUSE
    way: str
    # The model's.
    cache: Cache
    refresh: Refresh
    sql: str
    steps: dict[str, FirstStep]
    sync: Sync
    index: Index
    deliver: Deliver
    due: Duration | None = Field(None, description="Of its start, such as 30m. You are warned if it is at risk")


@form_page
def new_job(visit: Visit) -> HttpResponse:
    posted, limits, models = visit.request.POST, visit.workspace.limits, _models(visit)
    form = _form(visit, models)
    when = When.of_form(posted, limits) if form.sent else When(limits)
    tab = posted.get("go") or posted.get("tab", "")
    if posted.get("do") == "create":
        if _create(visit, form, when):
            return redirect(visit.url("job", form.name.value))
        tab = _tab_at_fault(form) or ("when" if when.error else tab)
    elif posted.get("do") == "next":
        tab = "when" if tab == "work" else "work" if _informed(visit, form) else "information"
    tab, key = tab if tab in TABS else "information", _key(form)
    trial, standing = work.Trial(), None
    if key == "sql" and "preview" in posted:
        trial = work.try_query(visit, form["sql"].text, form["connection"].text, form["sql"].id)
    elif key in ("sync", "index", "deliver"):
        trial = work.preview(visit, form, key, form.root.posted.get("preview"))
    if tab == "work" and form["type"].text == "cache" and (model := models.get(form["model"].text)):
        standing = cache_standing(visit, form["model"].text, model)
        form["cache.index"].choices = form["cache.partition"].choices = standing.columns
    return visit.render(
        "jobs/new.html",
        form=form,
        key=key,
        tab=tab,
        tabs=TABS,
        types=TYPES,
        trial=trial,
        standing=standing,
        cache_seen=form.root.posted["cache_seen"],
        source=work.source_of(visit, form) if key == "sync" and tab == "work" else work.Source(),
        picker=picker(visit, when),
    )


def _models(visit: Visit) -> dict[str, Model]:
    rows = visit.workspace.models.order_by("name").values_list("name", "definition")
    return {name: Model.model_validate(definition) for name, definition in rows}


def _prefilled(visit: Visit) -> dict[str, Any]:
    """From the address."""
    sql, connection = visit.text("sql"), visit.text("connection")
    kind = visit.choice("type", TYPES, BY_STAGE.get(visit.text("stage"), "sync"))
    on = {"connection": connection} if connection and kind != "sync" else {}
    query = on | ({"query": sql} if sql else {})
    mailers = work.connections_for(visit, "outbox")
    sync: dict[str, Any] = {"from": connection} if connection and kind == "sync" else {}
    if sync and (table := visit.text("table")):
        sync["tables"] = dict([work.table_for(work.table_type(visit, connection), table)])
    return on | {
        "type": kind,
        "model": visit.text("model"),
        "sql": sql,
        "steps": {"first": {"sql": sql}},
        "sync": sync,
        "index": query | {"text": {"": 1}},
        "deliver": query | {"to": [{"via": mailers[0]} if len(mailers) == 1 else {}]},
    }


def _form(visit: Visit, models: dict[str, Model]) -> Form:
    stored = _prefilled(visit)
    source = visit.request.POST.get(f"{ROOT}.sync.from", stored["sync"].get("from", ""))
    posted = work.with_picked(visit, source)
    graph, kind, name = (posted.get(f"{ROOT}.{key}", stored.get(key, "")) for key in ("graph", "kind", "model"))
    fitting = [each for each in models if graph in ("", each.partition(".")[0]) and kind in ("", models[each].kind)]
    model = models[name] if name in fitting else None
    if model is None:
        posted[f"{ROOT}.model"] = ""
    else:
        for key in ("index", "deliver"):
            if not posted.get(f"{ROOT}.{key}.query", stored[key].get("query")):
                posted[f"{ROOT}.{key}.query"] = select_all(name)
    # Each model has its own cache, so what was said of another's is dropped.
    if posted.get("for_model", name) != name:
        for key in [key for key in posted if key.startswith((f"{ROOT}.cache.", f"{ROOT}.refresh.", f"{ROOT}.way"))]:
            del posted[key]
        posted.pop("cache_seen", None)
    posted.setdefault("cache_seen", _cache_stamp(model))
    stored |= {"way": "refresh", "cache": model.cache.written()} if model and model.cache else {"way": "new"}
    warehouses = work.connections_for(visit, "warehouse")
    hints = work.work_hints(visit, source) | {
        "graph": Hint(label="Knowledge graph", choices=sorted({each.partition(".")[0] for each in models})),
        "kind": Hint(label="Mapping or view", choices=["mapping", "view"]),
        "model": Hint(choices=fitting),
        "connection": Hint(choices=warehouses),
        "cache.connection": Hint(label="Target connection", choices=warehouses),
        "cache.index": Hint(label="Index columns"),
        "cache.partition": Hint(label="Partition column"),
        "due": Hint(label="Due within"),
        "sql": work.SQL,
        "steps.*.sql": work.SQL,
    }
    return Form(Draft, stored, posted, hints=hints)


def _cache_stamp(model: Model | None) -> str:
    return Item(model.cache.written()).stamp if model and model.cache else ""


def _key(form: Form) -> str:
    key = TYPES.get(form["type"].text, TYPES["sync"])[2]
    return "sql" if key == "cache" and form["way"].text == "sql" else key


def _informed(visit: Visit, form: Form) -> bool:
    if not form.name.value:
        form.name.errors.append("Give it a name.")
    elif jobs_of(visit.workspace).filter(name=form.name.value).exists():
        form.name.errors.append(f"There is already a job named '{form.name.value}'. Choose another name.")
    else:
        with form.checking():
            TypeAdapter(Name).validate_python(form.name.value)
    if (needed := {"sync": "sync.from", "cache": "model"}.get(_key(form))) and not form[needed].value:
        form[needed].errors.append("Choose one.")
    return not form.wrong


def _create(visit: Visit, form: Form, when: When) -> bool:
    if not _informed(visit, form) or when.error:
        return False
    key, name = _key(form), form.name.value
    own = ["title", "due"] if key == "deliver" else ["title"]
    job = when.applied_to({each: form[each].value for each in own if form[each].value})
    on = {"connection": form["connection"].value} if form["connection"].value else {}
    if key == "sql":
        return form.save(visit, "job", name, job | {"steps": {STEP: {"sql": form["sql"].text} | on}}, ("steps", STEP))
    if key == "steps":
        steps = {step: {"sql": ""} | (said or {}) | on for step, said in (form["steps"].value or {}).items()}
        return form.save(visit, "job", name, job | {"steps": steps})
    if key != "cache":
        return form.save(visit, "job", name, job | {key: form[key].value or {}})
    job["cache"] = {"models": [form["model"].value]}
    if form["way"].text == "new":
        with form.checking():
            # First, so that the model is left alone if the job will be refused.
            Job.model_validate(job)
            _save_cache(visit, form, form["model"].value)
    elif refresh := form["refresh"].value:
        job["cache"]["refresh"] = {"full": True} if refresh.get("full") else refresh
    return form.save(visit, "job", name, job, ("cache",))


def _save_cache(visit: Visit, form: Form, name: str) -> None:
    """The form has one notice of a cache that someone else has saved since it was drawn."""
    model, stamp = find_item(visit.workspace, "model", name)
    posted, now = form.root.posted, _cache_stamp(Model.model_validate(model))
    if posted["cache_seen"] != now:
        posted["cache_seen"] = now
        raise BadInput(
            f"Someone else has changed the cache of {name} since you began. Look at the model, "
            "then create the job again to replace their cache with yours."
        )
    model["cache"] = form["cache"].value or {}
    save_definition(visit.actor, visit.workspace, "model", name, model, stamp)
    posted["cache_seen"] = _cache_stamp(Model.model_validate(model))


def _tab_at_fault(form: Form) -> str | None:
    if form.name.errors or any(form[path].errors for path in INFORMATION):
        return "information"
    return "when" if form["due"].errors else "work" if form.root.wrong else None
