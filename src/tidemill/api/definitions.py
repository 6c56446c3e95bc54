"""Reading and changing definitions. Each has the same keys as in tidemill.yaml."""

from typing import Any, Literal

from django.http import HttpRequest, HttpResponse
from ninja import Router, Schema
from pydantic import Field

from tidemill.actions import definitions
from tidemill.actions.export import export_text
from tidemill.actions.jobs import delete_job
from tidemill.api.base import FILE, answer, done, enter
from tidemill.store.definitions import Change, Kind, read_items

router = Router(tags=["definitions"])
Section = Literal["connections", "models", "jobs"]
KINDS: dict[str, Kind] = {"connections": "connection", "models": "model", "jobs": "job"}
PATH = "/workspaces/{workspace}/definitions"


class Stamped(Schema):
    definition: dict[str, Any] = Field(description="Each secret reads as ${NAME}; send that back to keep it")
    stamp: str | None = Field(None, description="Send it back, and a save made since is a conflict")


@router.get(PATH, openapi_extra=FILE)
def export(request: HttpRequest, workspace: str) -> HttpResponse:
    """All of them, as one tidemill.yaml."""
    return HttpResponse(export_text(*enter(request, workspace)), content_type="application/yaml")


@router.get(f"{PATH}/workspace", response=Stamped)
def get_settings(request: HttpRequest, workspace: str) -> HttpResponse:
    definition, stamp = definitions.find_item(enter(request, workspace)[1], "workspace")
    return answer({"definition": definition, "stamp": stamp})


@router.put(f"{PATH}/workspace", response=list[Change])
def save_settings(request: HttpRequest, workspace: str, body: Stamped) -> HttpResponse:
    return answer(definitions.save_definition(*enter(request, workspace), "workspace", "", body.definition, body.stamp))


@router.get(f"{PATH}/{{section}}", response=dict[str, dict[str, Any]])
def list_definitions(request: HttpRequest, workspace: str, section: Section) -> HttpResponse:
    items = read_items(enter(request, workspace)[1], secrets=False)
    return answer({name: item.definition for (kind, name), item in items.items() if kind == KINDS[section]})


@router.get(f"{PATH}/{{section}}/{{name}}", response=Stamped)
def get_definition(request: HttpRequest, workspace: str, section: Section, name: str) -> HttpResponse:
    definition, stamp = definitions.find_item(enter(request, workspace)[1], KINDS[section], name)
    return answer({"definition": definition, "stamp": stamp})


@router.put(f"{PATH}/{{section}}/{{name}}", response=list[Change])
def save_definition(request: HttpRequest, workspace: str, section: Section, name: str, body: Stamped) -> HttpResponse:
    """Makes it, or replaces it whole."""
    actor, space = enter(request, workspace)
    return answer(definitions.save_definition(actor, space, KINDS[section], name, body.definition, body.stamp))


@router.delete(f"{PATH}/{{section}}/{{name}}", response={204: None})
def remove_definition(
    request: HttpRequest, workspace: str, section: Section, name: str, confirmed: bool = False
) -> HttpResponse:
    """A job goes with its runs and logs. A model that others read goes only if `confirmed`."""
    if section == "jobs":
        delete_job(*enter(request, workspace), name)
    else:
        definitions.remove_definition(*enter(request, workspace), KINDS[section], name, confirmed=confirmed)
    return done()
