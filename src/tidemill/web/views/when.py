"""Redrawing the When picker as someone chooses, and saving it."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from tidemill.actions.definitions import find_item, save_definition
from tidemill.core.errors import Conflict
from tidemill.store.models import Role
from tidemill.store.queries.glances import roster_of
from tidemill.store.queries.jobs import find_job
from tidemill.web.clock import zones
from tidemill.web.visit import Visit, action, page
from tidemill.web.when import STARTS, When


def picker(visit: Visit, when: When, job: str = "") -> dict[str, Any]:
    """What when.html needs. `job` is the one being edited, which cannot run after itself."""
    others = {name: title for name, title in roster_of(visit.workspace).titles.items() if name != job}
    names = sorted(zone for zone in zones() if "/" in zone or zone in ("UTC", when.timezone))
    return {"when": when, "job": job, "others": others, "zones": names, "starts": STARTS}


@page
def redraw(visit: Visit) -> HttpResponse:
    chosen = picker(visit, When.of_form(visit.request.GET, visit.workspace.limits), visit.text("job"))
    return render(visit.request, "when.html", {"visit": visit, "clock": visit.clock, "picker": chosen})


@action
def save(visit: Visit, name: str) -> HttpResponse:
    visit.actor.require(Role.ADMIN, visit.workspace, "change when this runs")
    definition, stamp = find_item(visit.workspace, "job", name)
    if str(find_job(visit.workspace, name).current.number) != visit.request.POST.get("version"):
        raise Conflict("Someone else has changed this job since you began. Cancel to see it, then edit it again.")
    when = When.of_form(visit.request.POST, visit.workspace.limits)
    save_definition(visit.actor, visit.workspace, "job", name, when.applied_to(definition), stamp)
    return visit.back()
