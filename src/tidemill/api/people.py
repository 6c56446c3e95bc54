"""The caller's own account, and a workspace's members, children and audit log."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Annotated

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Router, Schema
from pydantic import Field

from tidemill.actions import invitations, members, passwords, people, workspaces
from tidemill.actions.actor import Actor
from tidemill.actions.audit import Entry, read_audit
from tidemill.api.base import Before, Limit, answer, answer_page, caller, done, enter
from tidemill.core.clock import month_of
from tidemill.store.models import Role, Workspace
from tidemill.store.queries.runs import PAGE
from tidemill.store.queries.usage import budget_of, used_by_job

router = Router(tags=["people"])
SPACE = "/workspaces/{workspace}"
Label = Annotated[str, Field(max_length=200)]


@dataclass
class Me:
    email: str
    name: str
    timezone: str
    operator: bool


@dataclass
class WorkspaceInfo:
    name: str
    parent: str | None
    timezone: str
    role: Role | None
    over_budget: bool


class Profile(Schema):
    name: Label | None = None
    timezone: str | None = Field(None, description="Empty leaves it to the browser")


class Passwords(Schema):
    old: str
    new: str


class NewToken(Schema):
    name: Label = ""
    days: int = Field(365, ge=1, le=3650)


class NewWorkspace(Schema):
    name: str
    timezone: str | None = None


class NewRole(Schema):
    role: Role


class NewInvitation(Schema):
    email: str
    role: Role = Role.MEMBER
    by_mail: bool = False


def _describe(actor: Actor, space: Workspace) -> WorkspaceInfo:
    parent = space.parent.name if space.parent and actor.role_in(space.parent) else None
    spent = bool((budget := budget_of(space)) and budget.spent)
    return WorkspaceInfo(space.name, parent, space.limits.timezone, actor.role_in(space), spent)


@router.get("/me", response=Me)
def get_me(request: HttpRequest) -> HttpResponse:
    user = caller(request).person()
    return answer(Me(user.email, user.name, user.timezone, user.is_operator))


@router.patch("/me", response=Me)
def change_me(request: HttpRequest, body: Profile) -> HttpResponse:
    people.change_profile(caller(request), name=body.name, zone=body.timezone)
    return get_me(request)


@router.put("/me/password", response={204: None})
def change_password(request: HttpRequest, body: Passwords) -> HttpResponse:
    """Ends your sessions in browsers. Your tokens stay."""
    passwords.change_password(caller(request), body.old, body.new, request.META["REMOTE_ADDR"])
    return done()


@router.get("/me/tokens", response=list[people.TokenInfo])
def list_tokens(request: HttpRequest) -> HttpResponse:
    return answer(people.list_tokens(actor := caller(request), actor.person()))


@router.post("/me/tokens", response={201: dict[str, str]})
def create_token(request: HttpRequest, body: NewToken) -> HttpResponse:
    """The `token` cannot be seen again."""
    actor = caller(request)
    return answer({"token": people.create_token(actor, actor.person(), timedelta(days=body.days), body.name)}, 201)


@router.delete("/me/tokens/{id}", response={204: None})
def revoke_token(request: HttpRequest, id: int) -> HttpResponse:
    people.revoke_token(actor := caller(request), actor.person(), id)
    return done()


@router.get("/workspaces", response=list[WorkspaceInfo])
def list_workspaces(request: HttpRequest) -> HttpResponse:
    actor = caller(request)
    return answer([_describe(actor, space) for space in actor.workspaces()])


@router.get(SPACE, response=WorkspaceInfo)
def get_workspace(request: HttpRequest, workspace: str) -> HttpResponse:
    return answer(_describe(*enter(request, workspace)))


@router.delete(SPACE, response={204: None})
def delete_workspace(request: HttpRequest, workspace: str) -> HttpResponse:
    """With its jobs, history and embedded warehouse."""
    workspaces.delete_workspace(*enter(request, workspace))
    return done()


@router.post(f"{SPACE}/children", response={201: WorkspaceInfo})
def create_workspace(request: HttpRequest, workspace: str, body: NewWorkspace) -> HttpResponse:
    actor, parent = enter(request, workspace)
    return answer(_describe(actor, workspaces.create_workspace(actor, parent, body.name, body.timezone)), 201)


@router.get(f"{SPACE}/usage", response=dict[str, float])
def get_usage(request: HttpRequest, workspace: str, month: date | None = None) -> HttpResponse:
    """Seconds of run time by job, in the month of that day or else in this one."""
    _, space = enter(request, workspace)
    first = month.replace(day=1) if month else month_of(timezone.now(), space.limits.timezone)
    return answer({job: used.total_seconds() for job, used in used_by_job(space, first).items()})


@router.get(f"{SPACE}/members", response=list[members.Member])
def list_members(request: HttpRequest, workspace: str) -> HttpResponse:
    """With those of the workspaces above it."""
    return answer(members.list_members(*enter(request, workspace)))


@router.put(f"{SPACE}/members/{{email}}", response={204: None})
def set_role(request: HttpRequest, workspace: str, email: str, body: NewRole) -> HttpResponse:
    members.set_role(*enter(request, workspace), email, body.role)
    return done()


@router.delete(f"{SPACE}/members/{{email}}", response={204: None})
def remove_member(request: HttpRequest, workspace: str, email: str) -> HttpResponse:
    """Or leave, with your own address."""
    members.remove_member(*enter(request, workspace), email)
    return done()


@router.get(f"{SPACE}/invitations", response=list[invitations.Invited])
def list_invitations(request: HttpRequest, workspace: str) -> HttpResponse:
    return answer(invitations.list_invitations(*enter(request, workspace)))


@router.post(f"{SPACE}/invitations", response={201: dict[str, str]})
def invite(request: HttpRequest, workspace: str, body: NewInvitation) -> HttpResponse:
    """The `link` cannot be seen again."""
    link = invitations.invite(*enter(request, workspace), body.email, body.role, by_mail=body.by_mail)
    return answer({"link": link}, 201)


@router.delete(f"{SPACE}/invitations/{{email}}", response={204: None})
def revoke_invitation(request: HttpRequest, workspace: str, email: str) -> HttpResponse:
    invitations.revoke_invitation(*enter(request, workspace), email)
    return done()


@router.get(f"{SPACE}/audit", response=list[Entry])
def get_audit(
    request: HttpRequest,
    workspace: str,
    who: str | None = None,
    door: str | None = None,
    action: str | None = None,
    subject: str | None = None,
    before: Before = None,
    limit: Limit = PAGE,
) -> HttpResponse:
    """Newest first. The `Link` header names the next page."""
    actor, space = enter(request, workspace)
    entries = read_audit(actor, space, before=before, limit=limit, who=who, door=door, action=action, subject=subject)
    return answer_page(request, entries, limit)
