"""The settings about people: members, the audit log, and one's own account and tokens."""

from datetime import timedelta
from typing import get_args

from django.contrib.auth import update_session_auth_hash
from django.http import HttpResponse
from django.shortcuts import redirect

from tidemill.actions import invitations, members, passwords, people
from tidemill.actions.actor import Door
from tidemill.actions.audit import read_audit
from tidemill.actions.mailing import account_mailer
from tidemill.core.errors import BadInput
from tidemill.store.models import Role
from tidemill.web.clock import zones
from tidemill.web.visit import Visit, action, page, whole_number

ENTRIES = 100
LIVES = (7, 30, 90, 365, 3650)
LONGEST_NAME = 200


@page
def team(visit: Visit) -> HttpResponse:
    return _members(visit)


@action
def invite(visit: Visit) -> HttpResponse:
    """Answers with the page itself, since the link can be seen only now."""
    email, by_mail = visit.request.POST.get("email", ""), "by_mail" in visit.request.POST
    return _members(visit, invitations.invite(visit.actor, visit.workspace, email, _role(visit), by_mail=by_mail))


@action
def uninvite(visit: Visit) -> HttpResponse:
    invitations.revoke_invitation(visit.actor, visit.workspace, visit.text("email"))
    return redirect(visit.url("members"))


@action
def set_role(visit: Visit) -> HttpResponse:
    members.set_role(visit.actor, visit.workspace, visit.text("email"), _role(visit))
    return redirect(visit.url("members", saved=1))


@action
def remove_member(visit: Visit) -> HttpResponse:
    members.remove_member(visit.actor, visit.workspace, visit.text("email"))
    return redirect(visit.url("members") if visit.actor.role_in(visit.workspace) else "home")


@page
def tokens(visit: Visit) -> HttpResponse:
    return _tokens(visit)


@action
def create_token(visit: Visit) -> HttpResponse:
    if (days := whole_number(visit.request.POST.get("days", ""))) is None or days not in LIVES:
        raise BadInput("Choose how long the token lasts.")
    return _tokens(visit, people.create_token(visit.actor, visit.actor.person(), timedelta(days=days), _name(visit)))


@action
def revoke_token(visit: Visit, id: int) -> HttpResponse:
    people.revoke_token(visit.actor, visit.actor.person(), id)
    return redirect(visit.url("tokens"))


@page
def audit(visit: Visit) -> HttpResponse:
    wanted = {name: visit.text(name) for name in ("who", "door", "subject")}
    entries = read_audit(visit.actor, visit.workspace, before=visit.number("before"), limit=ENTRIES + 1, **wanted)
    emails = [member.email for member in members.list_members(visit.actor, visit.workspace)]
    return visit.render(
        "settings/audit.html",
        entries=entries[:ENTRIES],
        older=entries[ENTRIES - 1].id if entries[ENTRIES:] else None,
        people=[each for each in dict.fromkeys([*emails, "operator", wanted["who"]]) if each],
        doors=get_args(Door),
    )


@page
def account(visit: Visit) -> HttpResponse:
    return visit.render("settings/account.html", zones=sorted(zones()))


@action
def change_profile(visit: Visit) -> HttpResponse:
    people.change_profile(visit.actor, name=_name(visit), zone=visit.request.POST.get("timezone", ""))
    return redirect(visit.url("account", saved="profile"))


@action
def change_password(visit: Visit) -> HttpResponse:
    old, new = (visit.request.POST.get(name, "") for name in ("old", "new"))
    passwords.change_password(visit.actor, old, new, visit.request.META["REMOTE_ADDR"])
    update_session_auth_hash(visit.request, visit.actor.person())
    return redirect(visit.url("account", saved="password"))


def _members(visit: Visit, link: str = "") -> HttpResponse:
    return visit.render(
        "settings/members.html",
        members=members.list_members(visit.actor, visit.workspace),
        invited=invitations.list_invitations(visit.actor, visit.workspace),
        is_owner=visit.actor.may(Role.OWNER, visit.workspace),
        roles=Role.values,
        can_mail=account_mailer() is not None,
        link=link,
    )


def _tokens(visit: Visit, token: str = "") -> HttpResponse:
    made = people.list_tokens(visit.actor, visit.actor.person())
    return visit.render("settings/tokens.html", tokens=made, token=token, lives=LIVES)


def _role(visit: Visit) -> Role:
    if (role := visit.request.POST.get("role", Role.MEMBER)) not in Role.values:
        raise BadInput(f"Choose a role: {', '.join(Role.values)}.")
    return Role(role)


def _name(visit: Visit) -> str:
    if len(name := visit.request.POST.get("name", "").strip()) > LONGEST_NAME:
        raise BadInput(f"A name has up to {LONGEST_NAME} characters. Shorten it.")
    return name
