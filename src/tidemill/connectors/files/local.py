"""A folder on this machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from tidemill.connectors.files.folder import Entry, matches
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import TidemillError
from tidemill.spec.connections.files import Files, inside, is_hidden
from tidemill.storage.drafts import durably_replacing


class LocalFolder:
    def __init__(self, name: str, definition: Files, workspace: Workspace) -> None:
        self._name = name
        self._root = Path(workspace.project) / Path(definition.path or "").expanduser()

    @contextmanager
    def write(self, path: str) -> Iterator[BinaryIO]:
        target = self._root.joinpath(*inside(path))
        with self._explained(f"write {target}"), durably_replacing(target) as draft, draft.open("xb") as file:
            yield file

    def list(self, glob: str) -> list[Entry]:
        with self._explained(f"read the folder {self._root}"):
            return sorted(set(_walk(str(self._root), "", inside(glob))))

    def fetch(self, entry: Entry, scratch: Path) -> Path:
        return self._root / entry.name

    def remove(self, path: str) -> None:
        target = self._root.joinpath(*inside(path))
        with self._explained(f"remove {target}"):
            target.unlink(missing_ok=True)

    def test(self) -> None:
        self.list("*")

    @contextmanager
    def _explained(self, doing: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TidemillError(
                f"'{self._name}' cannot {doing}: {error.strerror or error}. "
                "Check the connection's path, and the folder's permissions and free space."
            ) from None


def _walk(folder: str, prefix: str, patterns: tuple[str, ...]) -> Iterator[Entry]:
    pattern, rest = patterns[0], patterns[1:]
    if pattern == "**":
        yield from _walk(folder, prefix, rest or ("*",))
    with os.scandir(folder) as items:
        for item in items:
            with suppress(FileNotFoundError):  # removed since it was listed
                if pattern == "**":
                    if item.is_dir(follow_symlinks=False) and not is_hidden(item.name):
                        yield from _walk(item.path, f"{prefix}{item.name}/", patterns)
                elif not matches(item.name, pattern):
                    continue
                elif rest and item.is_dir():
                    yield from _walk(item.path, f"{prefix}{item.name}/", rest)
                elif not rest and item.is_file():
                    found = item.stat()
                    yield Entry(prefix + item.name, found.st_size, datetime.fromtimestamp(found.st_mtime, UTC))
