"""A place that holds files. The scheduler lists local folders, so this module imports nothing heavy."""

from contextlib import AbstractContextManager
from fnmatch import fnmatchcase
from pathlib import Path
from pkgutil import resolve_name
from typing import BinaryIO, Protocol, cast

from tidemill.connectors.workspace import Workspace
from tidemill.spec.connections.files import Files, is_hidden
from tidemill.storage import Entry as Entry

FOLDERS = {"file": "local:LocalFolder", "s3": "s3:Bucket", "http": "web:WebFolder", "https": "web:WebFolder"}


class Folder(Protocol):
    def write(self, path: str) -> AbstractContextManager[BinaryIO]:
        """The file appears whole and durably when the block ends, or not at all."""

    def list(self, glob: str) -> list[Entry]:
        """By name. `*` stays within a folder, `**` crosses them, and neither matches hidden files."""

    def fetch(self, entry: Entry, scratch: Path) -> Path:
        """The file on this machine: itself, or a copy in `scratch`."""

    def remove(self, path: str) -> None:
        """Does nothing if there is no such file."""

    def test(self) -> None: ...


def connect(name: str, definition: Files, workspace: Workspace) -> Folder:
    folder = resolve_name(f"tidemill.connectors.files.{FOLDERS[definition.scheme]}")
    return cast(Folder, folder(name, definition, workspace))


def is_pattern(part: str) -> bool:
    return any(mark in part for mark in "*?[")


def matches(name: str, pattern: str) -> bool:
    """For one part of a path. A name such as `sales [old].csv` matches itself, and `*.csv` matches `A.CSV`."""
    return name == pattern or (
        is_pattern(pattern) and not is_hidden(name) and fnmatchcase(name.lower(), pattern.lower())
    )


def path_matches(names: tuple[str, ...], patterns: tuple[str, ...]) -> bool:
    if not names or not patterns:
        return names == patterns
    if patterns[0] == "**":
        deeper = not is_hidden(names[0]) and (len(patterns) == len(names) == 1 or path_matches(names[1:], patterns))
        return deeper or path_matches(names, patterns[1:])
    return matches(names[0], patterns[0]) and path_matches(names[1:], patterns[1:])
