"""Reading the audit log."""

from dataclasses import dataclass, fields
from datetime import datetime

from django.db.models import Q

from tidemill.actions.actor import Actor
from tidemill.store.models import AuditEntry, Role, Workspace
from tidemill.store.queries.runs import PAGE


@dataclass
class Entry:
    id: int
    at: datetime
    who: str
    door: str
    action: str
    subject: str
    detail: str


def read_audit(
    actor: Actor, workspace: Workspace, *, before: int | None = None, limit: int = PAGE, **exactly: str | None
) -> list[Entry]:
    """Newest first. `exactly` may name `who`, `door`, `action` and `subject`.

    In the project's own workspace, the operator also sees what belongs to none: sign-ins, tokens and backups.
    """
    actor.require(Role.MEMBER, workspace, "read the audit log")
    wanted = Q(**{name: value for name, value in exactly.items() if value}) & Q(**{"id__lt": before} if before else {})
    entries = [
        Entry(*row)
        for place in ([workspace, None] if workspace.from_files and actor.is_operator else [workspace])
        for row in AuditEntry.objects.filter(wanted, workspace=place)
        .order_by("-id")
        .values_list(*(field.name for field in fields(Entry)))[:limit]
    ]
    return sorted(entries, key=lambda entry: -entry.id)[:limit]
