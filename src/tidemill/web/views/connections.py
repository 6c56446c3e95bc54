"""Connections, what they hold, and files that are uploaded to sync."""

import re
from typing import Any, NamedTuple

from django.http import HttpResponse
from django.shortcuts import redirect

from tidemill.actions import connections as reaching
from tidemill.actions import uploads
from tidemill.actions.definitions import NEW, find_item, remove_definition
from tidemill.core.errors import BadInput, Forbidden, NotFound, TidemillError
from tidemill.spec.connections.base import connection_kinds
from tidemill.spec.sync_tables import table_definition
from tidemill.store.models import Role
from tidemill.store.queries.connections import describe_connections
from tidemill.web.forms import Form, Hint
from tidemill.web.paging import window
from tidemill.web.samples import sample_of
from tidemill.web.views.jobs.work import table_for
from tidemill.web.visit import Visit, action, form_page, page

TABLES, ROWS = 50, 100


class Look(NamedTuple):
    label: str
    icon: str = "plug"
    text: str = ""
    # How its `url` is written.
    url: str = ""


LOOKS = {
    "postgres": Look(
        "PostgreSQL", "database", "Sync from it, or keep tables in it", "postgresql://user:password@host/db"
    ),
    "mysql": Look("MySQL", "database", "Sync from MySQL or MariaDB", "mysql://user:password@host/db"),
    "sqlite": Look("SQLite", "database", "A file on this machine. For the operator"),
    "spark": Look(
        "Spark", "sparkles", "Run SQL and keep caches in it", "sc://host:15002 or sc://host:443/;token=TOKEN"
    ),
    "files": Look("Files", "folder", "A bucket, a web address or a folder"),
    "rest": Look("REST API", "globe", "Any service that answers in JSON", "https://api.example.com/v2"),
    "singer": Look("Singer tap", "plug", "A program on this machine. For the operator"),
    "smtp": Look("Mail server", "mail", "Sends reports and alerts"),
    "chat": Look("Chat", "message-square", "Slack, Teams and others"),
    "webhook": Look("Webhook", "webhook", "Posts signed reports and alerts"),
    "uploads": Look("Uploads", "upload"),
    "embedded": Look("Embedded DuckDB", "warehouse"),
}

HINTS = {
    "auth": Hint(label="It needs credentials"),
    "auth.bearer": Hint(label="Bearer token", description="Or tick another way"),
    "auth.basic": Hint(label="User and password"),
}


def veiled(value: object) -> str:
    """With dots in the place of the variables that stand for secrets which were typed in."""
    return re.sub(r"\$\{SECRET_\w+\}", "••••", str(value))


def look(kind: str) -> Look:
    return LOOKS.get(kind) or Look(kind)


@page
def connections(visit: Visit) -> HttpResponse:
    return _page(visit, visit.text("connection"))


def _page(visit: Visit, name: str, tested: tuple[bool, str] | None = None) -> HttpResponse:
    known = describe_connections(visit.workspace)
    selected, text = known.get(name), visit.text("q").casefold()
    shown: dict[str, Any] = {"tables": None, "sample": None, "trouble": "", "files": None}
    if selected:
        try:
            if selected.kind == uploads.KIND:
                files = uploads.list_uploads(visit.actor, visit.workspace)
                shown["files"] = window(files, visit.number("start"), TABLES)
            elif visit.text("browse"):
                tables = reaching.list_tables(visit.actor, visit.workspace, name)
                found = [table for table in tables if visit.text("find").casefold() in table.casefold()]
                shown["tables"] = window(found, visit.number("start"), TABLES)
            if table := visit.request.GET.get("table"):
                target, options = table_for(table_definition(selected.kind), table)
                rows = reaching.preview_table(visit.actor, visit.workspace, name, target, options, ROWS)
                shown["sample"] = sample_of(rows)
        except TidemillError as error:
            shown["trouble"] = str(error)
    return visit.render(
        "connections/page.html",
        listed=[each for each in known.values() if text in f"{each.name}\n{look(each.kind).label}".casefold()],
        selected=selected,
        tested=tested,
        veiled=veiled,
        look=look,
        largest=uploads.LARGEST_FILE,
        **shown,
    )


@action
def test(visit: Visit, name: str) -> HttpResponse:
    try:
        return _page(visit, name, (True, reaching.check_connection(visit.actor, visit.workspace, name)))
    except Forbidden, NotFound:
        raise
    except TidemillError as error:
        return _page(visit, name, (False, str(error)))


@form_page
def edit(visit: Visit, name: str = "") -> HttpResponse:
    kinds = [kind for kind in LOOKS | connection_kinds.all() if kind not in ("embedded", uploads.KIND)]
    if name:
        stored, stamp = find_item(visit.workspace, "connection", name)
        kind = visit.workspace.connections.get(name=name).kind
    elif kind := visit.choice("kind", kinds):
        stored, stamp = {"kind": kind}, NEW
    else:
        return visit.render("connections/kinds.html", kinds=kinds, look=look)
    definition = connection_kinds[kind]
    example = look(kind).url
    form = Form(
        definition, stored, visit.request.POST, stamp, HINTS | {"url": Hint(description=example and f"As {example}")}
    )
    form.name.description = "Letters, digits, _ and -"
    if visit.request.method == "POST" and form.save(visit, "connection", saved := name or form.name.value or ""):
        # The page that follows presses Test, so that a server which hangs does not hold up the save.
        return redirect(
            visit.url("connections", connection=saved, test=1 if visit.request.POST.get("do") == "test" else None)
        )
    return visit.render("connections/edit.html", form=form, name=name, look=look(kind))


@action
def remove(visit: Visit, name: str) -> HttpResponse:
    remove_definition(visit.actor, visit.workspace, "connection", name)
    return redirect(visit.url("connections"))


@action
def upload(visit: Visit) -> HttpResponse:
    visit.actor.require(Role.ADMIN, visit.workspace, "upload a file")
    if (sent := visit.request.FILES.get("file")) is None:
        raise BadInput("Choose a file to upload.")
    name, replace = uploads.stored_name(sent.name or ""), "replace" in visit.request.POST
    connection = uploads.upload_file(visit.actor, visit.workspace, name, sent, sent.size or 0, replace=replace)
    return redirect(visit.url("connections", connection=connection, table=name))


@action
def remove_upload(visit: Visit) -> HttpResponse:
    uploads.remove_upload(visit.actor, visit.workspace, visit.request.GET.get("file", ""))
    return redirect(visit.url("connections", connection=visit.text("connection")))
