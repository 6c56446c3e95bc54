"""Who is acting, through which door, and whether they may."""

from dataclasses import dataclass
from typing import Literal

from tidemill.core.errors import Forbidden, NotFound
from tidemill.store.lookups import fetch, first, insert
from tidemill.store.models import AuditEntry, Role, User, Workspace

Door = Literal["cli", "files", "web", "api", "webhook", "pgwire"]
RANKS = {role: rank for rank, role in enumerate(Role)}
WHO_MAY = {Role.MEMBER: "members", Role.ADMIN: "owners and admins", Role.OWNER: "owners"}


@dataclass(frozen=True)
class Actor:
    door: Door
    # None is whoever has the machine's shell or files, and is the operator by that fact.
    user: User | None = None

    @property
    def is_operator(self) -> bool:
        return self.user.is_operator if self.user else self.door in ("cli", "files")

    def person(self) -> User:
        if self.user is None:
            raise Forbidden("Only a user has an account. Sign in as one.")
        return self.user

    def role_in(self, workspace: Workspace) -> Role | None:
        """A role in a workspace holds in all its children too."""
        if self.user is None:
            return Role.OWNER if self.is_operator else None
        line = {each.id for each in workspace.with_ancestors()}
        held = fetch("SELECT workspace_id, role FROM store_membership WHERE user_id = %s", [self.user.id])
        roles = [role for held_in, role in held if held_in in line]
        return max(map(Role, roles), key=RANKS.__getitem__, default=None)

    def may(self, role: Role, workspace: Workspace) -> bool:
        held = self.role_in(workspace)
        return held is not None and RANKS[held] >= RANKS[role]

    def require(self, role: Role, workspace: Workspace, to: str) -> None:
        if not self.may(role, workspace):
            raise Forbidden(f"Only {WHO_MAY[role]} can {to}.")

    def require_operator(self, to: str) -> None:
        if not self.is_operator:
            raise Forbidden(f"Only the instance's operator can {to}.")

    def workspace(self, name: str) -> Workspace:
        """The way in for every door. To an outsider, a workspace does not exist."""
        workspace = first(Workspace, "name = %s AND NOT deleted", name)
        if workspace is None or self.role_in(workspace) is None:
            raise NotFound(f"You have no workspace named '{name}'.")
        return workspace

    def workspaces(self) -> list[Workspace]:
        return [
            workspace
            for workspace in Workspace.objects.filter(deleted=False).order_by("name")
            if self.role_in(workspace)
        ]

    def audit(self, workspace: Workspace | None, action: str, subject: object, detail: str = "") -> None:
        who = self.user.email if self.user else "operator" if self.is_operator else self.door
        insert(
            AuditEntry(workspace=workspace, who=who, door=self.door, action=action, subject=str(subject), detail=detail)
        )


COMMAND_LINE = Actor("cli")
