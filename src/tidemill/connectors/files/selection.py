"""Which files a fetch reads, and which part of each."""

import hashlib
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from tidemill.connectors.files.folder import Entry
from tidemill.connectors.files.unpack import BLOCK
from tidemill.connectors.source import Fetch
from tidemill.spec.connections.files import FileTable

# A file this new may change again without its time changing.
FRESH = timedelta(seconds=2)


class Mark(NamedTuple):
    """How a file was when it was read."""

    size: int
    modified: str
    digest: str


class Selection:
    def __init__(self, fetch: Fetch[FileTable]) -> None:
        self._fetch = fetch
        self._remembers = fetch.table.mode in ("append", "merge")
        # A day may be spread over several files, so by_day reads them all.
        self.incremental = self._remembers and not fetch.whole
        self._marks = {name: Mark(*mark) for name, mark in fetch.state.get("files", {}).items()}
        self._again = (fetch.again or {}).get("files") if self._remembers else None
        self._asked: dict[str, tuple[int, int, str]] = {}

    @property
    def has_read_before(self) -> bool:
        return self.incremental and bool(self._marks)

    def candidates(self, entries: list[Entry]) -> list[Entry]:
        if self._again is not None:
            return [entry for entry in entries if entry.name in self._again]
        if self._fetch.table.pick == "latest":
            entries = sorted(entries, key=_age)[-1:]
        if self.incremental:
            entries = [entry for entry in entries if self._marks.get(entry.name, ())[:2] != _stamp(entry)]
        # In a merge the newest row wins.
        return sorted(entries, key=_age) if self._remembers else entries

    def missing(self, entries: list[Entry]) -> list[str]:
        """The files that a refetch needs and that are gone."""
        return sorted(set(self._again or ()) - {entry.name for entry in entries})

    def span(self, entry: Entry, path: Path) -> tuple[int, int] | None:
        """The bytes that hold rows not yet loaded. None if the file has only been touched."""
        size = path.stat().st_size
        if not self._remembers:
            return 0, size
        if self._again is not None:
            start, end, digest = self._asked[entry.name] = self._again[entry.name]
            if _digest(path, end) == digest:
                return start, end
        before = self._marks.get(entry.name) if self.incremental and self._again is None else None
        modified = _stamp(entry)[1] if datetime.now(UTC) - entry.modified > FRESH else ""
        mark = self._marks[entry.name] = Mark(size, modified, _digest(path, size))
        if before and before.digest == mark.digest:
            return None
        start = before.size if before and _has_grown(path, before) else 0
        if before and not start:
            self.reread(entry.name)
        self._asked[entry.name] = start, size, mark.digest
        return start, size

    def reread(self, name: str) -> None:
        self._fetch.repeats = True
        self._fetch.report.log(f"{name} has changed since it was loaded, and is read again.")

    def save(self) -> None:
        if self._remembers:
            self._fetch.state["files"] = {name: list(mark) for name, mark in self._marks.items()}
            self._fetch.asked["files"] = {name: list(span) for name, span in self._asked.items()}


def _age(entry: Entry) -> tuple[datetime, str]:
    return entry.modified, entry.name


def _stamp(entry: Entry) -> tuple[int, str]:
    return entry.size, entry.modified.isoformat()


def _has_grown(path: Path, before: Mark) -> bool:
    """Whether lines were added to it, and nothing else changed."""
    with path.open("rb") as file:
        is_wide = b"\0" in file.read(1000)  # in UTF-16, a byte tells nothing of where a line ends
        file.seek(max(before.size - 1, 0))
        at_line_end = re.match(rb"\n|.\r?\n", file.read(3)) is not None
    return at_line_end and not is_wide and _digest(path, before.size) == before.digest


def _digest(path: Path, size: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(min(BLOCK, size - file.tell())):
            digest.update(block)
    return digest.hexdigest()[:32]
