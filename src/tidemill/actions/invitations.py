"""Invitations: a link that makes one address a member, once."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from tidemill.actions.actor import Actor
from tidemill.actions.mailing import require_mailer, send_mail
from tidemill.actions.people import checked_email, new_user
from tidemill.core.errors import Conflict, Forbidden, NotFound
from tidemill.store.hosts import public_url
from tidemill.store.models import Invitation, Role, User, Workspace
from tidemill.store.vault import new_token, token_digest

LIFE = timedelta(days=7)


@dataclass
class Invited:
    email: str
    role: Role
    expires: datetime


def invite(actor: Actor, workspace: Workspace, email: str, role: Role, *, by_mail: bool = False) -> str:
    """The link, which cannot be seen again. An earlier one for the same address lapses."""
    actor.require(Role.OWNER, workspace, "invite people")
    email, token = checked_email(email), new_token("tmi")
    if workspace.memberships.filter(user__email=email).exists():
        raise Conflict(f"{email} is already a member of {workspace.name}.")
    link = f"{public_url()}/invitation/{token}"
    if by_mail:
        who = actor.user.email if actor.user else "The operator"
        text = f"{who} invites you to {workspace.name}, as {role}. This link works once, for {LIFE.days} days:"
        send_mail(require_mailer(), email, f"Join {workspace.name} on Tidemill", f"{text}\n\n{link}\n")
    terms = {"role": role, "invited_by": actor.user, "digest": token_digest(token), "expires": timezone.now() + LIFE}
    with transaction.atomic():
        workspace.invitations.update_or_create(email=email, defaults=terms)
        actor.audit(workspace, "invite", email, role)
    return link


def list_invitations(actor: Actor, workspace: Workspace) -> list[Invited]:
    actor.require(Role.MEMBER, workspace, "see the invitations")
    waiting = workspace.invitations.filter(expires__gt=timezone.now()).order_by("email")
    return [Invited(each.email, Role(each.role), each.expires) for each in waiting]


@transaction.atomic
def revoke_invitation(actor: Actor, workspace: Workspace, email: str) -> None:
    actor.require(Role.OWNER, workspace, "revoke an invitation")
    if not workspace.invitations.filter(email=email.strip().lower()).delete()[0]:
        raise NotFound(f"{email} has no invitation to {workspace.name}.")
    actor.audit(workspace, "revoke invitation", email)


def find_invitation(token: str) -> Invitation:
    """It is good only while whoever sent it could still send it."""
    found = Invitation.objects.filter(digest=token_digest(token), expires__gt=timezone.now()).first()
    if found is None or (found.invited_by and not Actor("web", found.invited_by).may(Role.OWNER, found.workspace)):
        raise Forbidden("This invitation has been used, revoked or has expired. Ask for a new one.")
    return found


def has_account(invitation: Invitation) -> bool:
    return User.objects.filter(email=invitation.email).exists()


def accept_invitation(token: str, signed_in: User | None, password: str = "", name: str = "") -> User:
    """Someone who has an account must be `signed_in` to it: the link alone opens none. Others get one."""
    invitation = find_invitation(token)
    known = signed_in if signed_in and signed_in.email == invitation.email else None
    sign_in_first = Forbidden(f"This invitation is for {invitation.email}. Sign in as them, then open it again.")
    if known is None and has_account(invitation):
        raise sign_in_first
    user = known or new_user(invitation.email, password, name)
    with transaction.atomic():
        find_invitation(token).delete()
        if known is None:
            if has_account(invitation):
                raise sign_in_first
            user.save()
        invitation.workspace.memberships.get_or_create(user=user, defaults={"role": invitation.role})
        Actor("web", user).audit(invitation.workspace, "accept invitation", user.email, invitation.role)
    return user
