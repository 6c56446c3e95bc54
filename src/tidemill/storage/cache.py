"""This host's copies of shared files. They come and go by the folder: a run's, or an index."""

import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LARGEST = 2_000_000_000
# So that a trim stays quick.
MOST_FOLDERS = 1000
# Seconds for which a folder stays after its last use, if there is room.
KEPT = {"jobs/*/runs/*": 3600, "jobs/*/index": 86_400, "dropped/*": 0}
# Whoever has just fetched a file is about to open it.
GRACE = 30
TRIM_EVERY = 30


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root

    @contextmanager
    def using(self, path: Path) -> Iterator[None]:
        parts = path.relative_to(self.root).parts
        descriptor = _hold(self.root.joinpath(*parts[: 3 if parts[2:3] == ("index",) else 4]))
        try:
            self.trim()
            yield
        finally:
            with suppress(OSError):
                os.utime(descriptor)
            os.close(descriptor)

    def trim(self) -> None:
        stamp, now = self.root / "trimmed", time.time()
        with suppress(OSError):
            if stamp.exists() and 0 <= now - stamp.stat().st_mtime < TRIM_EVERY:
                return
            stamp.touch()
            room = LARGEST
            for number, (used, kept, folder) in enumerate(sorted(self._folders(), reverse=True)):
                size = _size(folder)
                wanted = now - used < GRACE or (now - used < kept and size <= room and number < MOST_FOLDERS)
                if wanted or not self._drop(folder):
                    room -= size

    def _folders(self) -> Iterator[tuple[float, int, Path]]:
        for pattern, kept in KEPT.items():
            for folder in self.root.glob(pattern):
                with suppress(FileNotFoundError):
                    yield folder.stat().st_mtime, kept, folder

    def _drop(self, folder: Path) -> bool:
        """False if it is in use. It is moved first, so that nobody finds half of it."""
        dropped = self.root / "dropped" / secrets.token_hex(8)
        dropped.parent.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                folder.rename(dropped)
            except BlockingIOError:
                return False
            finally:
                os.close(descriptor)
        shutil.rmtree(dropped, ignore_errors=True)
        return True


def _hold(folder: Path) -> int:
    while True:  # it may be dropped while we wait for the lock
        with suppress(FileNotFoundError):
            folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), folder.stat()):
                    return descriptor
            os.close(descriptor)


def _size(folder: Path) -> int:
    """An index's generations share files, which count once."""
    sizes = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                found = Path(parent, name).lstat()
                sizes[found.st_ino] = found.st_size
    return sum(sizes.values())
