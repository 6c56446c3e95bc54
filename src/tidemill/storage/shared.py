"""Storage that all hosts share. A host keeps only copies, in a cache."""

import os
import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Protocol
from urllib.parse import unquote

from tidemill.core.errors import BadInput, TidemillError
from tidemill.home import Home
from tidemill.storage.base import VARIABLE, Entry, Storage, erase
from tidemill.storage.cache import Cache
from tidemill.storage.drafts import replacing
from tidemill.storage.mount import Mount
lazy from tidemill.storage.s3 import Prefix

AT_ONCE = 8


class Place(Protocol):
    """Keys are relative paths with forward slashes."""

    def upload(self, file: Path, key: str) -> None: ...

    def download(self, key: str, file: Path) -> None:
        """Raises FileNotFoundError if there is no such key."""

    def open(self, key: str) -> AbstractContextManager[BinaryIO | None]: ...

    def entries(self, key: str) -> list[Entry]: ...

    def remove(self, key: str) -> None: ...


class SharedStorage(Storage):
    shared = True

    def __init__(self, home: Home, url: str) -> None:
        super().__init__(home)
        self._url = url
        self._cache = Cache(home.state / "cache")

    @property
    def secrets(self) -> list[str]:
        in_url = unquote(self._url.partition("://")[2].rpartition("@")[0].partition(":")[2])
        return [in_url, os.environ.get("AWS_SECRET_ACCESS_KEY", ""), os.environ.get("AWS_SESSION_TOKEN", "")]

    def local(self, path: Path) -> Path:
        return self._cache.root / self._key(path)

    def put(self, path: Path) -> None:
        self.upload(path, path)

    def fetch(self, path: Path) -> Path:
        copy = self.local(path)
        with self.using(copy):
            if not copy.exists():
                with suppress(FileNotFoundError), replacing(copy) as draft:
                    self.download(path, draft)
        return copy

    def put_all(self, paths: Sequence[Path]) -> None:
        _each(self.put, paths)

    def fetch_all(self, paths: Sequence[Path]) -> list[Path]:
        return _each(self.fetch, paths)

    def upload(self, source: Path, path: Path) -> None:
        self._place.upload(source, self._key(path))

    def download(self, path: Path, target: Path) -> None:
        """For a file that may change. Raises FileNotFoundError if there is none."""
        self._place.download(self._key(path), target)

    def open(self, path: Path) -> AbstractContextManager[BinaryIO | None]:
        return self._place.open(self._key(path))

    def entries(self, folder: Path) -> list[Entry]:
        return self._place.entries(self._key(folder))

    def remove(self, path: Path) -> None:
        key = self._key(path)
        self._place.remove(key)
        erase(self._cache.root / key)
        erase(self.home.state / key)

    def using(self, folder: Path) -> AbstractContextManager[None]:
        return self._cache.using(self.local(folder))

    def trim(self) -> None:
        self._cache.trim()

    def check(self) -> None:
        probe, content = self._cache.root / f"probe-{secrets.token_hex(8)}", secrets.token_bytes(8)
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.write_bytes(content)
        try:
            self.put(probe)
            if self.read(probe) != content:
                raise TidemillError(f"The storage does not give back what was written to it. Check {VARIABLE}.")
            self.remove(probe)
        finally:
            probe.unlink(missing_ok=True)

    def _key(self, path: Path) -> str:
        root = self._cache.root if path.is_relative_to(self._cache.root) else self.home.state
        return path.relative_to(root).as_posix()

    @cached_property
    def _place(self) -> Place:
        scheme = self._url.partition("://")[0].lower()
        if scheme == "file":
            return Mount(self._url, self.home)
        if scheme == "s3":
            return Prefix(self._url)
        raise BadInput(f"{VARIABLE} must be like s3://bucket/prefix or file:///mnt/tidemill.")


def _each[T](act: Callable[[Path], T], paths: Sequence[Path]) -> list[T]:
    """A sync by day has hundreds of small files. The first failure cancels those not yet begun."""
    if len(paths) < 2:
        return list(map(act, paths))
    with ThreadPoolExecutor(AT_ONCE) as threads:
        return list(threads.map(act, paths))
