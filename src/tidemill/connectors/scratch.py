"""Private folders for the time of a fetch."""

import fcntl
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tidemill.home import Home

# A folder this new may be about to be locked.
GRACE_SECONDS = 5


@contextmanager
def scratch_folder(home: Home) -> Iterator[Path]:
    """A step that is killed leaves its folder unlocked, and the next one removes it."""
    root = home.state / "scratch"
    root.mkdir(parents=True, exist_ok=True)
    for other in root.iterdir():
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > GRACE_SECONDS:
                with _locked(other):
                    shutil.rmtree(other)
    with tempfile.TemporaryDirectory(dir=root) as folder, _locked(Path(folder)):
        yield Path(folder)


def scratch_file(scratch: Path) -> Path:
    """A name that no file in that folder has."""
    return scratch / secrets.token_hex(8)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
