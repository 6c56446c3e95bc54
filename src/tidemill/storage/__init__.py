"""Where logs, extracts, reports, indexes and uploads are kept: in the state folder, or where every host can reach."""

import os
from functools import lru_cache
from importlib import import_module

from tidemill.home import Home
from tidemill.storage.base import VARIABLE, Entry, Storage
lazy from tidemill.storage.shared import SharedStorage

__all__ = ["VARIABLE", "Entry", "Storage", "preload", "storage_of"]


def storage_of(home: Home) -> Storage:
    """Cheap, and asks nothing of the storage yet."""
    return _storage(home, os.environ.get(VARIABLE, "").strip(), os.getpid())


def preload() -> None:
    """For a parent of workers, each of which would otherwise load Arrow to publish its first line of log."""
    if os.environ.get(VARIABLE, "").strip().lower().startswith("s3:"):
        for module in ("shared", "s3"):
            import_module(f"{__name__}.{module}")


@lru_cache(maxsize=64)
def _storage(home: Home, url: str, pid: int) -> Storage:
    """A fork must not use its parent's sockets."""
    if not url:
        return Storage(home)
    return SharedStorage(home, url)
