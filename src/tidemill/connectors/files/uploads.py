"""A workspace's uploads, read like any folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from tidemill.connectors.files.folder import Entry, Folder, path_matches
from tidemill.connectors.files.local import LocalFolder
from tidemill.connectors.scratch import scratch_file, scratch_folder
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import TidemillError
from tidemill.spec.connections.files import Files, inside
from tidemill.spec.connections.uploads import Uploads
from tidemill.storage import storage_of
lazy from tidemill.connectors.files.source import FilesSource
lazy from tidemill.storage.shared import SharedStorage


def connect(name: str, definition: Uploads, workspace: Workspace) -> FilesSource:
    return FilesSource(name, _definition(workspace), workspace, uploads_folder(name, workspace))


def uploads_folder(name: str, workspace: Workspace) -> Folder:
    path = workspace.home.uploads(workspace.id)
    if (storage := storage_of(workspace.home)).shared:
        return SharedFolder(cast("SharedStorage", storage), path)
    path.mkdir(parents=True, exist_ok=True)
    return LocalFolder(name, _definition(workspace), workspace)


def _definition(workspace: Workspace) -> Files:
    return Files(path=str(workspace.home.uploads(workspace.id)))


class SharedFolder:
    """No copy is kept, since anyone may replace a file."""

    def __init__(self, storage: SharedStorage, root: Path) -> None:
        self._storage, self._root = storage, root

    @contextmanager
    def write(self, path: str) -> Iterator[BinaryIO]:
        with scratch_folder(self._storage.home) as scratch:
            with (scratch / "draft").open("wb") as file:
                yield file
            self._storage.upload(scratch / "draft", self._root.joinpath(*inside(path)))

    def list(self, glob: str) -> list[Entry]:
        patterns = inside(glob)
        return [entry for entry in self._storage.entries(self._root) if path_matches((entry.name,), patterns)]

    def fetch(self, entry: Entry, scratch: Path) -> Path:
        copy = scratch_file(scratch)
        with suppress(FileNotFoundError):
            self._storage.download(self._root / entry.name, copy)
            if entry in self._storage.entries(self._root):
                return copy
        raise TidemillError(f"{entry.name} was replaced or removed while it was being read. Run again.")

    def remove(self, path: str) -> None:
        self._storage.remove(self._root.joinpath(*inside(path)))

    def test(self) -> None:
        self._storage.entries(self._root)
