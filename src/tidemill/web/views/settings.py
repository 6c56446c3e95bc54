"""A workspace's own settings, its children, its budget and alerts, and the workers that serve it."""

from datetime import timedelta

from django.http import HttpResponse
from django.shortcuts import redirect

from tidemill import cluster
from tidemill.actions import workspaces
from tidemill.actions.definitions import find_item
from tidemill.actions.hosts import list_hosts
from tidemill.core.clock import month_of
from tidemill.core.errors import BadInput
from tidemill.spec.workspace import GRIDS, Settings
from tidemill.store.hosts import worker_count
from tidemill.store.models import Role
from tidemill.store.queries.alerts import list_alerts
from tidemill.store.queries.connections import describe_connections
from tidemill.store.queries.glances import glance_at
from tidemill.store.queries.usage import used_by_job
from tidemill.web.clock import zones
from tidemill.web.forms import Form, Hint
from tidemill.web.guide import guide_key
from tidemill.web.paging import window
from tidemill.web.visit import Visit, action, form_page, page

USERS = 25


@form_page
def settings(visit: Visit) -> HttpResponse:
    hints = {
        "name": Hint(description="In addresses. Only owners can change it"),
        "timezone": Hint(description="Of its schedules, days and months", choices=sorted(zones())),
        "grid": Hint(choices=[f"{minutes}m" for minutes in GRIDS]),
        "child_runs": Hint(label="Include child workspaces in Runs"),
    }
    if (form := _form(visit, hints)).sent and form.save(visit, "workspace", ""):
        return redirect(visit.url("settings", saved=1))
    return visit.render(
        "settings/workspace.html",
        form=form,
        children=visit.workspace.children.order_by("name"),
        is_owner=visit.actor.may(Role.OWNER, visit.workspace),
    )


@form_page
def budget(visit: Visit) -> HttpResponse:
    outboxes = [name for name, each in describe_connections(visit.workspace).items() if "outbox" in each.uses]
    hints = {
        "budget": Hint(label="Limit the run time", description="Only owners can change this"),
        "budget.run_time": Hint(description="For each calendar month, as in 40h. When it is used up, jobs are held"),
        "alerts.*.via": Hint(choices=outboxes),
        "failure_alerts": Hint(label="Alert on failures"),
    }
    if (form := _form(visit, hints)).sent and form.save(visit, "workspace", ""):
        return redirect(visit.url("budget", saved=1))
    usage, now = visit.workspace.usage, month_of(visit.clock.now, visit.workspace.limits.timezone)
    months = sorted({now, *usage.values_list("month", flat=True).distinct()}, reverse=True)
    month = visit.day("month") or now
    used = used_by_job(visit.workspace, month)
    return visit.render(
        "settings/budget.html",
        form=form,
        months=[(each.isoformat(), f"{each:%B %Y}") for each in months],
        month=month,
        total=sum(used.values(), timedelta(0)),
        usage=window(sorted(used.items(), key=lambda each: -each[1]), visit.number("start"), USERS),
        jobs=glance_at(visit.workspace),
        alerts=list_alerts(visit.workspace, limit=20),
        can_alert=bool(outboxes),
    )


@page
def workers(visit: Visit) -> HttpResponse:
    refusal = "" if visit.can_change else "Only owners and admins can see the hosts."
    hosts = [] if refusal else list_hosts(visit.actor, visit.workspace)
    return visit.render(
        "settings/workers.html",
        refusal=refusal,
        servers=[host for host in hosts if host.role != "worker"],
        workers=[host for host in hosts if host.role == "worker"],
        remote=bool(cluster.broker_url()),
        slots=worker_count(),
    )


def _form(visit: Visit, hints: dict[str, Hint]) -> Form:
    stored, stamp = find_item(visit.workspace, "workspace")
    return Form(Settings, stored, visit.request.POST, stamp, hints)


@action
def add_child(visit: Visit) -> HttpResponse:
    workspaces.create_workspace(visit.actor, visit.workspace, visit.request.POST.get("name", "").strip())
    return redirect(visit.url("settings"))


@action
def delete(visit: Visit) -> HttpResponse:
    visit.actor.require(Role.OWNER, visit.workspace, "delete a workspace")
    if visit.request.POST.get("name", "").strip() != visit.workspace.name:
        raise BadInput(f"Type {visit.workspace.name} to delete it.")
    workspaces.delete_workspace(visit.actor, visit.workspace)
    return redirect("home")


@action
def hide_guide(visit: Visit) -> HttpResponse:
    visit.request.session[guide_key(visit)] = False
    return visit.back()
