"""Files as the source of a sync."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, cast

from tidemill.connectors.files.folder import Entry, Folder, connect
from tidemill.connectors.files.reader import Reader, about
from tidemill.connectors.files.selection import Selection
from tidemill.connectors.files.unpack import Plain, unpack
from tidemill.connectors.reading.session import Session, describe
from tidemill.connectors.scratch import scratch_folder
from tidemill.connectors.source import Batches, Fetch
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import TidemillError, suggest
from tidemill.core.words import counted
from tidemill.spec.connections.files import Files, FileTable, data_stem
lazy from tidemill.connectors.files.web import WebFolder


class FilesSource:
    label = "Files"

    def __init__(self, name: str, definition: Files, workspace: Workspace, folder: Folder | None = None) -> None:
        self._name = name
        self._home = workspace.home
        self._folder = folder or connect(name, definition, workspace)
        self._is_web = definition.scheme.startswith("http")

    def test(self) -> str:
        self._folder.test()
        return "The address answers." if self._is_web else f"Found {counted(len(self.tables()), 'data file')}."

    def tables(self) -> list[str]:
        return [entry.name for entry in self._folder.list("**") if data_stem(entry.name)]

    def columns(self, name: str, table: Any) -> dict[str, str]:
        return describe(self.fetch(Fetch(name, table, limit=1000)))

    def fetch(self, fetch: Fetch[FileTable]) -> Batches:
        selection = Selection(fetch)
        entries = self._entries(fetch, may_be_none=selection.has_read_before or fetch.table.allow_empty)
        if gone := selection.missing(entries):
            raise TidemillError(f"'{self._name}' no longer has {gone[0]}, which that run read. Put it back first.")
        read: dict[Path, tuple[str, tuple[int, int]]] = {}
        with (
            scratch_folder(self._home) as scratch,
            closing(Session(fetch, self._home)) as session,
            about(f"'{self._name}'"),
        ):

            def files() -> Iterator[Plain]:
                candidates = selection.candidates(entries)
                for index, entry in enumerate(candidates):
                    fetch.fraction = index / len(candidates) if len(candidates) > 1 else None
                    path = self._folder.fetch(entry, scratch)
                    with about(entry.name):
                        stamp = _stamp(path)
                        if (span := selection.span(entry, path)) is None:
                            continue
                        read[path] = entry.name, stamp
                        for plain in unpack(entry.name, path, fetch.table, scratch):
                            if span[0] and plain.path != path:
                                selection.reread(plain.name)
                            yield plain._replace(start=span[0], end=span[1]) if plain.path == path else plain

            yield from Reader(session, scratch).batches(files())
            for path, (name, stamp) in read.items():
                if _stamp(path) != stamp:
                    raise TidemillError(f"{name} changed while it was being read. Run again when it is complete.")
        selection.save()
        if read and (chosen := [f"{key} {value!r}" for key, value in fetch.choices.items() if key != "columns"]):
            fetch.report.log(f"Read with {', '.join(chosen)}.")
        names = [name for name, _ in read.values()]
        noun = "new or changed file" if selection.has_read_before else "file"
        fetch.detail = names[0] if len(names) == 1 else counted(len(names), noun)

    def close(self) -> None:
        pass

    def _entries(self, fetch: Fetch[FileTable], may_be_none: bool) -> list[Entry]:
        # A name that `tables` lists stands for itself.
        glob = fetch.table.path or (fetch.name if data_stem(fetch.name) else None)
        if self._is_web:
            # Many servers say nothing true of a file's age, so it is always fetched, and compared by content.
            return [cast("WebFolder", self._folder).entry(glob or "*")]
        entries = self._folder.list(glob or "*")
        if glob is None:
            entries = [entry for entry in entries if (data_stem(entry.name) or "").lower() == fetch.name.lower()]
            if len(entries) > 1:
                names = " and ".join(entry.name for entry in entries)
                raise TidemillError(f"'{self._name}' has both {names}. Set 'path' to the one to read.")
        elif glob.endswith("*") and not fetch.table.format:
            entries = [entry for entry in entries if data_stem(entry.name)] or entries
        if not entries and not may_be_none:
            wanted = glob or f"{fetch.name}.csv"
            hint = suggest(wanted, self.tables())
            raise TidemillError(f"'{self._name}' has no file that matches {wanted}. Check 'path'. {hint}")
        return entries


def _stamp(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_size, found.st_mtime_ns
