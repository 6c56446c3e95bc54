"""A workspace's uploads, read like any folder."""

from tidemill.connectors.files.source import FilesSource
from tidemill.connectors.workspace import Workspace
from tidemill.spec.connections.files import Files
from tidemill.spec.connections.uploads import Uploads


def connect(name: str, definition: Uploads, workspace: Workspace) -> FilesSource:
    (folder := workspace.home.uploads(workspace.id)).mkdir(parents=True, exist_ok=True)
    return FilesSource(name, Files(path=str(folder)), workspace)
