"""An index in shared storage.

No stored file is ever replaced. A build uploads the files that it made, under its own name, and then a manifest that
lists all it needs. The last manifest by name answers, so a build that was overtaken cannot take a newer one's place.
"""

import secrets
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from tidemill.core.errors import Unreachable
from tidemill.home import Home
from tidemill.steps.index.generations import Generations, link_files
from tidemill.storage import storage_of
from tidemill.storage.base import erase

# For each file of a generation, its name among the stored files.
Manifest = dict[str, str]


def generations_of(home: Home, job: int) -> Generations:
    return (SharedGenerations if storage_of(home).shared else Generations)(home, job)


class SharedGenerations(Generations):
    def __init__(self, home: Home, job: int) -> None:
        super().__init__(home, job)
        self._storage = storage_of(home)
        self.folder = self._storage.local(self.folder)
        self._manifests, self._files = self.folder / "manifests", self.folder / "files"
        # As `current` found them.
        self._names: list[str] = []
        self._base: Path | None = None

    def current(self) -> Path | None:
        self._names = [entry.name for entry in self._storage.entries(self._manifests)]
        if not self._names:
            return None
        generation = self.folder / self._names[-1]
        with self._storage.using(self.folder):
            if not generation.exists():
                self._assemble(generation)
        return generation

    def draft(self, base: Path | None) -> Path:
        """Its name sorts after all that `current` saw. Of two builds from one base, the later begun wins."""
        self._forget()
        self._base = base
        draft = self.folder / f"{self._number + 1:012}-{time.time_ns():020}-{secrets.token_hex(4)}.draft"
        link_files(base, draft)
        return draft

    def publish(self, draft: Path) -> None:
        name, base = draft.stem, self._base
        known = self._manifest(base.name) if base else {}
        manifest, made = {}, []
        self._files.mkdir(exist_ok=True)
        for file in draft.iterdir():
            if base and file.name in known and file.samefile(base / file.name):
                manifest[file.name] = known[file.name]
            elif file.suffix != ".lock":
                manifest[file.name] = f"{name}_{file.name}"
                made.append(self._files / manifest[file.name])
                made[-1].hardlink_to(file)
        self._storage.put_all(made)
        self._manifests.mkdir(exist_ok=True)
        (self._manifests / name).write_bytes(msgspec.json.encode(manifest))
        self._storage.put(self._manifests / name)
        erase(draft)

    @property
    def _number(self) -> int:
        return _number(self._names[-1]) if self._names else 0

    def _manifest(self, name: str) -> Manifest:
        (file,) = self._fetched([self._manifests / name])
        return msgspec.json.decode(file.read_bytes(), type=Manifest)

    def _fetched(self, paths: list[Path]) -> list[Path]:
        copies = self._storage.fetch_all(paths)
        if not all(copy.exists() for copy in copies):
            raise Unreachable(
                "A file of this index is not in the storage. Try again. If it was deleted there, delete the rest of "
                f"{self.folder.relative_to(self.folder.parents[2])} too, and run the job."
            )
        return copies

    def _assemble(self, generation: Path) -> None:
        """Downloads only what this host lacks."""
        manifest = self._manifest(generation.name)
        copies = self._fetched([self._files / stored for stored in manifest.values()])
        (draft := generation.with_suffix(f".{secrets.token_hex(4)}")).mkdir()
        for name, copy in zip(manifest, copies, strict=True):
            (draft / name).hardlink_to(copy)
        with suppress(OSError):  # another process was quicker
            draft.rename(generation)
        erase(draft)
        # The one before stays, for searches that are just opening it.
        for path in (*self.folder.glob("0*"), *self._manifests.glob("0*"), *self._files.glob("0*")):
            if _number(path.name) < self._number - 1 and path.name not in manifest.values():
                erase(path)

    def _forget(self) -> None:
        """Removes what no later generation can need. The one before stays, for hosts that are just fetching it."""
        kept = [name for name in self._names if _number(name) >= self._number - 1]
        needed = {stored for name in kept for stored in self._manifest(name).values()}
        for name in set(self._names) - set(kept):
            self._storage.remove(self._manifests / name)
        for entry in self._storage.entries(self._files):
            if _number(entry.name) < self._number and entry.name not in needed:
                self._storage.remove(self._files / entry.name)


def _number(name: str) -> int:
    return int(name.partition("-")[0])
