"""Keeps a host whose copy of the files is old from undoing a newer one."""

from contextlib import suppress

from tidemill.home import Home
from tidemill.spec.editions import Edition, code_hash, edition_of
from tidemill.store.models import Workspace

MOST_REMEMBERED = 500
BEHIND = (
    "The project files on this host are older than those that were applied, so they are left aside. "
    "Deploy the newer ones here, or run `tidemill apply` to go back to these."
)


def is_behind(home: Home, workspace: Workspace) -> bool:
    """A change made here to the applied edition is always news, even one that goes back to an earlier."""
    own = edition_of(home.project, workspace.sql_files)
    if workspace.edition is None or own.digest == (applied := Edition(*workspace.edition)).digest:
        return False
    with suppress(FileNotFoundError):
        if home.edition.read_text() == _mark(workspace):
            return False
    return own.digest in workspace.superseded or own.saved < applied.saved


def record(home: Home, workspace: Workspace) -> None:
    """The caller saves the workspace."""
    own, workspace.code = edition_of(home.project, workspace.sql_files), code_hash(home.project)
    if workspace.edition is None or own.digest != workspace.edition[0]:
        earlier = [*workspace.superseded, *(workspace.edition or [])[:1]]
        workspace.edition, workspace.superseded = list(own), earlier[-MOST_REMEMBERED:]


def note_level(home: Home, workspace: Workspace) -> None:
    """This host has the applied edition."""
    home.edition.write_text(_mark(workspace))


def _mark(workspace: Workspace) -> str:
    return repr(workspace.edition)
