"""The files that people have uploaded to the workspace."""

from typing import ClassVar, Literal

from tidemill.spec.connections.base import Connection
from tidemill.spec.connections.files import FileTable


class Uploads(Connection):
    """It names no path, so any admin may define it."""

    sync_table: ClassVar = FileTable
    connectors = {"source": "tidemill.connectors.files.uploads:connect"}

    kind: Literal["uploads"] = "uploads"
