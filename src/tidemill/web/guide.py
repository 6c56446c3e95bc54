"""Leads an admin through a workspace that they found empty: source, sync, model, report."""

from typing import NamedTuple

from tidemill.spec.connections.base import WAREHOUSE, connection_kinds
from tidemill.web.samples import select_all
lazy from tidemill.web.visit import Visit


class Stop(NamedTuple):
    title: str
    text: str
    address: str
    done: bool


def guide_key(visit: Visit) -> str:
    return f"guide {visit.workspace.id}"


def guide_of(visit: Visit) -> list[Stop]:
    """Empty once each is done, or they have hidden it."""
    session, workspace = visit.request.session, visit.workspace
    jobs = workspace.jobs.filter(removed=False, ad_hoc=False)
    if guide_key(visit) not in session and not jobs.exists():
        session[guide_key(visit)] = True
    if not (session.get(guide_key(visit)) and visit.can_change):
        return []
    kinds = connection_kinds.all()
    connections = workspace.connections.exclude(name=WAREHOUSE).order_by("id").values_list("name", "kind")
    uses = {use: name for name, kind in connections if kind in kinds for use in kinds[kind].connectors}
    syncs = jobs.filter(stage="sync")
    sync = syncs.order_by("id").values_list("name", flat=True).first()
    model = workspace.models.order_by("id").values_list("name", flat=True).last()
    report = visit.url("new_job", type="delivery", sql=model and select_all(model))
    can_send = "outbox" in uses or "folder" in uses
    stops = [
        Stop("Add a source", "A database, an API or a file.", visit.url("connections"), "source" in uses),
        Stop(
            "Sync it",
            "Run it, to bring the tables in." if sync else "Bring its tables in.",
            visit.url("job", sync) if sync else visit.url("new_job", type="sync", connection=uses.get("source")),
            syncs.exclude(succeeded=None).exists(),
        ),
        Stop("Make a model", "Name a query over those tables.", visit.url("new_model"), model is not None),
        Stop(
            "Send a report",
            "Deliver its rows on a schedule." if can_send else "First add a mail server.",
            report if can_send else visit.url("new_connection", kind="smtp"),
            jobs.filter(stage="deliver").exists(),
        ),
    ]
    if all(stop.done for stop in stops):
        session[guide_key(visit)] = False
        return []
    return stops
