"""The other tabs of a job's page: what it does, its history, settings and versions, and its YAML."""

from difflib import unified_diff
from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect

from tidemill.actions.cursors import reset_cursor, set_cursor, view_cursors
from tidemill.actions.definitions import find_item, save_definition
from tidemill.actions.export import as_yaml
from tidemill.core.errors import NotFound, TidemillError
from tidemill.spec.job import STAGES, Job
from tidemill.store.models import JobVersion
from tidemill.store.queries.jobs import find_job
from tidemill.store.queries.runs import describe_runs, list_runs
from tidemill.web.forms import ROOT, Form, Hint
from tidemill.web.paging import window
from tidemill.web.views.jobs import work
from tidemill.web.views.jobs.page import heading
from tidemill.web.visit import Visit, action, form_page, page

RUNS, VERSIONS = 60, 30
SETTINGS = {
    "title": Hint(description="Shown to people. Default: the name"),
    "catch_up": Hint(description="Which missed slots still run"),
    "timeout": Hint(label="Time limit"),
    "webhook": Hint(label="Start by webhook", description="The command tidemill webhook makes its secret"),
    "on_files": Hint(label="Start on new files"),
}


@form_page
def edit(visit: Visit, name: str) -> HttpResponse:
    definition, stamp = find_item(visit.workspace, "job", name)
    if (key := next(key for key in STAGES if definition.get(key))) == "steps":
        return redirect(visit.url("job", name))
    source = visit.request.POST.get(f"{ROOT}.sync.from", definition.get("sync", {}).get("from", ""))
    models = list(visit.workspace.models.order_by("name").values_list("name", flat=True))
    hints = work.work_hints(visit, source) | {
        "cache.models": Hint(choices=models, description="And the caches they read")
    }
    posted = work.with_picked(visit, source)
    form = Form(Job, definition, posted, stamp, hints)
    if _saves(visit) and form.save(visit, "job", name):
        return redirect(visit.url("job", name))
    return visit.render(
        "jobs/edit.html",
        **heading(visit, find_job(visit.workspace, name)),
        form=form,
        key=key,
        trial=work.preview(visit, form, key, posted.get("preview") if key != "cache" else None),
        source=work.source_of(visit, form) if key == "sync" else work.Source(),
    )


def _saves(visit: Visit) -> bool:
    return visit.request.POST.get("do") == "save" or "overwrite" in visit.request.POST


@page
def history(visit: Visit, name: str) -> HttpResponse:
    row = find_job(visit.workspace, name)
    found = list_runs(visit.workspace, row, before=visit.number("before"), limit=RUNS + 1)
    runs = describe_runs(found[:RUNS], steps=False)
    return visit.render(
        "jobs/history.html",
        **heading(visit, row),
        runs=runs,
        took={run.id: run.ended - run.timed_from for run in runs if run.timed_from and run.ended},
        counts={run.id: run.rows for run in runs if run.rows is not None},
        older=runs[-1].id if found[RUNS:] else None,
    )


@form_page
def settings(visit: Visit, name: str) -> HttpResponse:
    definition, stamp = find_item(visit.workspace, "job", name)
    folders = Hint(label="Connection", choices=work.connections_for(visit, "folder"))
    form = Form(Job, definition, visit.request.POST, stamp, SETTINGS | {"on_files.from": folders})
    if _saves(visit) and form.save(visit, "job", name):
        return redirect(visit.here(saved=1))
    try:
        cursors, trouble = view_cursors(visit.actor, visit.workspace, name) if "sync" in definition else [], ""
    except TidemillError as error:
        cursors, trouble = [], str(error)
    row = find_job(visit.workspace, name)
    return visit.render("jobs/settings.html", **heading(visit, row), form=form, cursors=cursors, trouble=trouble)


@action
def move_cursor(visit: Visit, name: str) -> HttpResponse:
    posted, subject = visit.request.POST, (visit.actor, visit.workspace, name, visit.text("table"))
    if posted.get("do") in ("reset", "rebuild"):
        reset_cursor(*subject, rebuild=posted["do"] == "rebuild")
    else:
        set_cursor(*subject, posted.get("cursor", "").strip())
    return redirect(visit.url("job_settings", name))


@form_page
def versions(visit: Visit, name: str) -> HttpResponse:
    row = find_job(visit.workspace, name)
    number = visit.number("version") or row.current.number
    if not (chosen := row.versions.filter(number=min(number, 2**31 - 1)).first()):
        raise NotFound(f"{name} has no version {number}.")
    if visit.request.method == "POST":
        save_definition(
            visit.actor, visit.workspace, "job", name, chosen.definition, visit.request.POST.get("stamp", "")
        )
        return redirect(visit.url("job_versions", name))
    kept = row.versions.select_related("saved_by").defer("definition", "plan_data", "outline_data").order_by("-number")
    places = window(range(kept.count()), visit.number("start"), VERSIONS)
    before = row.versions.filter(number__lt=number).order_by("number").last()
    return visit.render(
        "jobs/versions.html",
        **heading(visit, row),
        versions=kept[places.start : places.start + VERSIONS],
        places=places,
        chosen=chosen,
        changes=_diff(before, chosen),
        restoring=_diff(row.current, chosen),
        stamp=find_item(visit.workspace, "job", name)[1],
    )


def _diff(old: JobVersion | None, new: JobVersion) -> list[str]:
    texts = (as_yaml(version.definition).splitlines() if version else [] for version in (old, new))
    lines = list(unified_diff(next(texts), next(texts), lineterm=""))[3:]
    return ["  ⋯" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines]


@page
def yaml(visit: Visit, name: str) -> HttpResponse:
    row = find_job(visit.workspace, name)
    whole: dict[str, Any] = {"jobs": {name: row.current.definition}}
    return visit.render("jobs/yaml.html", **heading(visit, row), text=as_yaml(whole))
