"""Making and deleting the workspaces under another."""

from django.db import transaction
from pydantic import ValidationError

from tidemill.actions.actor import Actor
from tidemill.actions.definitions import Invalid, commit
from tidemill.core.errors import BadInput, Conflict
from tidemill.spec.mistakes import mistakes
from tidemill.spec.workspace import Settings
from tidemill.store.definitions import SETTINGS, Item, check_items
from tidemill.store.models import Request, Role, Workspace
from tidemill.store.requests import ask

DEEPEST = 10


@transaction.atomic
def create_workspace(actor: Actor, parent: Workspace, name: str, timezone: str | None = None) -> Workspace:
    """It starts empty, in its parent's timezone unless given another."""
    actor.require(Role.OWNER, parent, "make a workspace")
    if len(parent.with_ancestors()) >= DEEPEST:
        raise BadInput(f"Workspaces nest up to {DEEPEST} deep. Choose a parent further up.")
    try:
        items = {SETTINGS: Item(Settings(name=name, timezone=timezone or parent.limits.timezone).written())}
    except ValidationError as error:
        raise Invalid(mistakes(error)) from None
    commit(actor, child := Workspace(parent=parent), items, check_items(items))
    actor.audit(parent, "add child workspace", name)
    return child


@transaction.atomic
def delete_workspace(actor: Actor, workspace: Workspace) -> None:
    """Access ends at once. Its runs are cancelled, and then it is erased with its history and embedded warehouse."""
    actor.require(Role.OWNER, workspace, "delete a workspace")
    if workspace.from_files:
        raise Conflict(f"{workspace.name} is the workspace of the project's files. Remove the project instead.")
    if children := sorted(workspace.children.values_list("name", flat=True)):
        raise Conflict(f"Delete the workspaces under {workspace.name} first: {', '.join(children)}.")
    workspace.jobs.update(removed=True, deleted=True)
    for rows in (workspace.memberships, workspace.invitations, workspace.alerts):
        rows.all().delete()
    # It frees its name, for one that no other can have.
    Workspace.objects.filter(id=workspace.id).update(
        name=f"deleted {workspace.id}", parent=None, definition={}, deleted=True
    )
    ask(Request.Kind.DEFINE)
    actor.audit(workspace.parent, "delete workspace", workspace.name)
