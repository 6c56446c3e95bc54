"""Who belongs to a workspace, in what role, and who owns each job."""

from dataclasses import dataclass

from django.db import transaction

from tidemill.actions.actor import RANKS, Actor
from tidemill.actions.people import find_user
from tidemill.core.errors import BadInput, Conflict, NotFound
from tidemill.store.models import Job, Membership, Role, Workspace
from tidemill.store.queries.jobs import find_job


@dataclass
class Member:
    email: str
    name: str
    role: Role
    # Where the role was given: this workspace, or one above it.
    workspace: str
    operator: bool


def list_members(actor: Actor, workspace: Workspace) -> list[Member]:
    """Each person once, with the highest role that they have here."""
    actor.require(Role.MEMBER, workspace, "see the members")
    rows = Membership.objects.filter(workspace__in=workspace.with_ancestors()).select_related("user", "workspace")
    members = {
        row.user.email: Member(row.user.email, row.user.name, Role(row.role), row.workspace.name, row.user.is_operator)
        for row in sorted(rows, key=lambda row: (RANKS[Role(row.role)], row.workspace == workspace))
    }
    return [members[email] for email in sorted(members)]


@transaction.atomic
def set_role(actor: Actor, workspace: Workspace, email: str, role: Role) -> None:
    """The operator may give any user one. Others invite those who are not members yet."""
    actor.require(Role.OWNER, workspace, "change roles")
    known = Membership.objects.filter(workspace__in=workspace.with_ancestors(), user__email=email.strip().lower())
    if not (known.exists() or actor.is_operator):
        raise NotFound(f"{email} is not a member of {workspace.name}. Invite them.")
    membership, _ = workspace.memberships.get_or_create(user=find_user(email))
    before, membership.role = membership.role, role
    membership.save()
    if before == Role.OWNER:
        _keep_an_owner(workspace)
    actor.audit(workspace, "change role", membership.user.email, f"{before or 'none'} to {role}")


@transaction.atomic
def remove_member(actor: Actor, workspace: Workspace, email: str) -> None:
    """Anyone may leave. Every door asks for the role at each request, so their access ends with this."""
    email = email.strip().lower()
    if not (actor.user and actor.user.email == email):
        actor.require(Role.OWNER, workspace, "remove members")
    if (membership := workspace.memberships.filter(user__email=email).first()) is None:
        above = Membership.objects.filter(workspace__in=workspace.with_ancestors(), user__email=email).first()
        if above:
            raise Conflict(f"{email} is a member of {above.workspace.name}, above this workspace. Remove them there.")
        raise NotFound(f"{email} is not a member of {workspace.name}.")
    membership.delete()
    if membership.role == Role.OWNER:
        _keep_an_owner(workspace)
    for each in workspace.with_descendants():
        if Actor(actor.door, membership.user).role_in(each) is None:
            each.jobs.filter(owner=membership.user).update(owner=None)
            each.invitations.filter(email=email).delete()
    actor.audit(workspace, "remove member", email)


def _keep_an_owner(workspace: Workspace) -> None:
    if not Membership.objects.filter(workspace__in=workspace.with_ancestors(), role=Role.OWNER).exists():
        raise Conflict(f"{workspace.name} would have no owner. Make someone else an owner first.")


@transaction.atomic
def set_job_owner(actor: Actor, workspace: Workspace, name: str, email: str) -> Job:
    actor.require(Role.ADMIN, workspace, "change a job's owner")
    job = find_job(workspace, name)
    if email.strip().lower() not in (member.email for member in list_members(actor, workspace)):
        raise BadInput(f"{email} is not a member of {workspace.name}, so cannot own its jobs.")
    job.owner = find_user(email)
    job.save(update_fields=["owner"])
    actor.audit(workspace, "change job owner", name, job.owner.email)
    return job
