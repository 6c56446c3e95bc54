"""The storage of one machine: the state folder itself."""

import os
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tidemill.home import Home

VARIABLE = "TIDEMILL_STORAGE_URL"
# A file at the top of a shared storage, which says whose it is.
MARK = "tidemill-state.txt"


class Entry(NamedTuple):
    # Relative to the folder, with forward slashes.
    name: str
    size: int
    modified: datetime


class Storage:
    """A file is named by its path under `home.state`, or by what `local` makes of that path."""

    shared = False

    def __init__(self, home: Home) -> None:
        self.home = home

    @property
    def secrets(self) -> list[str]:
        """Steps inherit them with their environment, and may print them."""
        return []

    def local(self, path: Path) -> Path:
        """Where this host writes the file, or keeps its copy."""
        return path

    def put(self, path: Path) -> None:
        """Publishes that file whole, in place of any other of its name."""

    def fetch(self, path: Path) -> Path:
        """A file that never changes, on this host. What is returned does not exist if there is no such file."""
        return path

    def put_all(self, paths: Sequence[Path]) -> None:
        pass

    def fetch_all(self, paths: Sequence[Path]) -> list[Path]:
        return list(paths)

    def open(self, path: Path) -> AbstractContextManager[BinaryIO | None]:
        """The file itself, never a copy. Only the parts that are read cross the network."""
        return opened(path)

    def read(self, path: Path) -> bytes | None:
        with self.open(path) as file:
            return file.read() if file else None

    def entries(self, folder: Path) -> list[Entry]:
        """Its files by name, without those of its folders."""
        return entries_in(folder)

    def remove(self, path: Path) -> None:
        """A file or a folder, if there is one."""
        erase(path)

    def using(self, folder: Path) -> AbstractContextManager[None]:
        """Inside the block, this host keeps its copy of a run's folder or of an index."""
        return nullcontext()

    def trim(self) -> None:
        """Drops the copies that this host no longer needs. Cheap enough to call often."""

    def read_mark(self) -> str | None:
        found = self.read(self.home.state / MARK)
        return None if found is None else found.decode(errors="replace").strip()

    def write_mark(self, text: str) -> None:
        (path := self.local(self.home.state / MARK)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
        self.put(path)

    def check(self) -> None:
        """Raises an error that names the fix, unless files can be written, read and removed."""


def opened(path: Path) -> AbstractContextManager[BinaryIO | None]:
    try:
        return path.open("rb")
    except FileNotFoundError:
        return nullcontext()


def entries_in(folder: Path) -> list[Entry]:
    entries = []
    with suppress(FileNotFoundError), os.scandir(folder) as items:
        for item in items:
            with suppress(FileNotFoundError):  # removed since it was listed
                if item.is_file():
                    found = item.stat()
                    entries.append(Entry(item.name, found.st_size, datetime.fromtimestamp(found.st_mtime, UTC)))
    return sorted(entries)


def erase(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
