"""Shared storage in a folder that every host has mounted."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote, urlsplit

from tidemill.core.errors import BadInput, TidemillError, Unreachable
from tidemill.home import Home
from tidemill.storage.base import MARK, VARIABLE, Entry, entries_in, opened
from tidemill.storage.drafts import DRAFT, durably_replacing


class Mount:
    def __init__(self, url: str, home: Home) -> None:
        parts = urlsplit(url)
        self._root = Path(unquote(parts.path))
        if parts.netloc not in ("", "localhost") or not self._root.is_absolute():
            raise BadInput(f"{VARIABLE} must name a folder by its whole path, as in file:///mnt/tidemill.")
        if self._root.resolve().is_relative_to(home.state.resolve()):
            raise BadInput(f"{VARIABLE} is inside {home.state}, which is this host's own. Name another folder.")

    def upload(self, file: Path, key: str) -> None:
        with self._explained("write", key), durably_replacing(self._root / key) as draft:
            shutil.copyfile(file, draft)

    def download(self, key: str, file: Path) -> None:
        with self._explained("read", key), suppress(FileNotFoundError):
            shutil.copyfile(self._root / key, file)
            return
        raise FileNotFoundError(key)

    @contextmanager
    def open(self, key: str) -> Iterator[BinaryIO | None]:
        with self._explained("read", key), opened(self._root / key) as file:
            yield file

    def entries(self, key: str) -> list[Entry]:
        with self._explained("list", key):
            return [entry for entry in entries_in(self._root / key) if not entry.name.startswith(DRAFT)]

    def remove(self, key: str) -> None:
        path = self._root / key
        with self._explained("remove", key), suppress(FileNotFoundError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    @contextmanager
    def _explained(self, doing: str, key: str) -> Iterator[None]:
        try:
            # With the mount gone, its files would seem to be missing, and new ones go to this host's disk.
            if "/" in key:
                (self._root / MARK).stat()
            yield
        except OSError as error:
            text = f"The storage at {self._root} cannot {doing} {key}: {error.strerror or error}."
            if isinstance(error, PermissionError):
                raise TidemillError(f"{text} Let the user that runs Tidemill write there.") from None
            raise Unreachable(f"{text} Check that it is mounted, and {VARIABLE}.") from None
