"""The list of jobs, what it does to several at once, and removing one."""

from collections.abc import Callable

from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect

from tidemill.actions.jobs import delete_job, pause_job, resume_job
from tidemill.actions.runs import run_job
from tidemill.core.errors import BadInput
from tidemill.store.forecast.answers import impact_of
from tidemill.store.models import Role
from tidemill.store.queries.glances import glance_at
from tidemill.store.queries.jobs import describe_jobs, find_job, jobs_of
from tidemill.web.paging import window
from tidemill.web.visit import Visit, action, form_page, page

ROWS = 50
# Stands for the owner of a job from the files.
OPERATOR = "Operator"
CHANGES: dict[str, Callable[..., object]] = {"pause": pause_job, "resume": resume_job, "run": run_job}


@page
def jobs(visit: Visit) -> HttpResponse:
    everything = glance_at(visit.workspace)
    owners = dict(jobs_of(visit.workspace).exclude(owner=None).values_list("id", "owner__email"))
    found = [job.sketch for job in everything.values()]
    offered = {
        "user": sorted({owners.get(job.id, OPERATOR) for job in found}),
        "graph": sorted({graph for job in found for graph in job.outline.graphs}),
        "type": sorted({job.outline.type for job in found}),
    }
    text, user, graph, kind = map(visit.text, ("q", *offered))
    found = [
        job
        for job in found
        if job.is_named(text)
        and user in ("", owners.get(job.id, OPERATOR))
        and graph in ("", *job.outline.graphs)
        and kind in ("", job.outline.type)
    ]
    places = window(found, visit.number("start"), ROWS)
    rows = describe_jobs(visit.workspace, [job.id for job in places.items])
    return visit.render("jobs/list.html", jobs=everything, rows=rows, places=places, offered=offered)


@action
def change_selected(visit: Visit) -> HttpResponse:
    visit.actor.require(Role.ADMIN, visit.workspace, "run, pause or resume jobs")
    change = CHANGES.get(visit.text("do"))
    if not change or not (names := visit.request.POST.getlist("job")):
        raise BadInput("Select some jobs, then choose Run, Pause or Resume.")
    with transaction.atomic():
        for name in dict.fromkeys(names):
            change(visit.actor, visit.workspace, name)
    return visit.back()


@form_page
def remove(visit: Visit, name: str) -> HttpResponse:
    if visit.request.method == "POST":
        delete_job(visit.actor, visit.workspace, name)
        return redirect(visit.url("jobs"))
    return visit.render(
        "jobs/remove.html",
        job=find_job(visit.workspace, name),
        impact=impact_of(visit.workspace, name),
        followers=[job.sketch for job in glance_at(visit.workspace).values() if name in job.sketch.after],
    )
