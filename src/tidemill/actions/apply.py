"""Applies the project files to the state, all at once or not at all."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tidemill.actions import editions
from tidemill.actions.actor import Actor
from tidemill.spec.editions import code_files
from tidemill.spec.folder import fingerprint
from tidemill.store.database import current_home, is_shared
from tidemill.store.hosts import require_same_key
from tidemill.store.models import Workspace
from tidemill.store.vault import sign
lazy from tidemill.actions.merge import merge_files

if TYPE_CHECKING:  # not lazy, since a dataclass would load it
    from tidemill.store.definitions import Change


@dataclass
class Applied:
    changes: list[Change] = field(default_factory=list)
    # What was made, changed or removed in the app, and stays so although the files say otherwise.
    kept: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


# Why this server could not apply the files, by the fingerprint of those that it keeps running.
refusals: dict[str, str] = {}


def files_trouble(actor: Actor, workspace: Workspace) -> str | None:
    """For the operator alone, since it may quote the files."""
    return refusals.get(workspace.fingerprint) if workspace.from_files and actor.is_operator else None


def project_workspace() -> Workspace | None:
    return Workspace.objects.filter(from_files=True).first()


def other_files(workspace: Workspace | None) -> list[str]:
    """Those that count besides the ones that every project has. Remote workers are held to the code too."""
    return (workspace.sql_files if workspace else []) + (code_files(current_home().project) if is_shared() else [])


def apply_files(actor: Actor, *, dry_run: bool = False, force: bool = False, if_changed: bool = False) -> Applied:
    """With `force`, the files win over all that was done in the app."""
    actor.require_operator("apply the project files")
    home, workspace = current_home(), project_workspace()
    # Taken before reading, so that an edit made meanwhile is not taken for applied.
    seen = sign(fingerprint(home.project, other_files(workspace)))
    if if_changed and workspace and workspace.fingerprint == seen:
        if is_shared():
            editions.note_level(home, workspace)
        return Applied()
    require_same_key()

    return merge_files(actor, seen, dry_run=dry_run, force=force, unless_behind=if_changed)
