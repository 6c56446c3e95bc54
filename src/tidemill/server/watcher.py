"""Applies the project files when they have changed and then kept still."""

import logging

from tidemill.actions.actor import Actor
from tidemill.actions.apply import apply_files, other_files, project_workspace, refusals
from tidemill.core.errors import BadInput
from tidemill.engine.duty import Duty
from tidemill.home import Home
from tidemill.spec.folder import project_files
from tidemill.store.models import Workspace

log = logging.getLogger(__name__)


def apply_or_keep() -> None:
    """A mistake leaves the previous version running, if there is one."""
    refusals.clear()
    try:
        applied = apply_files(Actor("files"), if_changed=True)
    except BadInput as error:
        if (workspace := project_workspace()) is None:
            raise
        refusals[workspace.fingerprint] = str(error)
        log.error("%s\nThe previous version keeps running.", error)
    else:
        for warning in applied.warnings:
            log.warning(warning)
        if changes := applied.changes:
            named = ", ".join(f"{change.verb} {change.kind} {change.name}" for change in changes[:3])
            log.info("Applied the files: %s%s.", named, f" and {len(changes) - 3} more" if changes[3:] else "")


class Watcher(Duty):
    # Looking works the same on every kind of mount, and a project has few files.
    every = 0.7

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._home = home
        self._workspace: Workspace | None = None
        self._seen = self._applied = self._look()

    def perform(self) -> None:
        before, self._seen = self._seen, self._look()
        if self._seen == before != self._applied:
            self.apply()

    def apply(self) -> None:
        apply_or_keep()
        self._applied = self._seen
        self._workspace = project_workspace()

    def _look(self) -> object:
        try:
            stats = {path: path.stat() for path in project_files(self._home.project, other_files(self._workspace))}
        except FileNotFoundError:  # an editor is in the middle of saving
            return object()
        return {path: (stat.st_mtime_ns, stat.st_size, stat.st_ino) for path, stat in stats.items()}
