"""Tells apart the copies of a project that the hosts of a cluster hold."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tidemill.spec.folder import DOTENV, project_files

SCRIPTS = (".py", ".sh", ".bash", ".r", ".rb", ".pl", ".js")
# Tools fill these as they run, and differently on each host.
NOT_OURS = ("__pycache__", "node_modules", "site-packages", "dbt_packages", "target", "build", "dist")


class Edition(NamedTuple):
    digest: str
    # When the newest of its files was saved.
    saved: float


def code_files(folder: Path) -> list[str]:
    """What Python and shell steps may run: scripts, and programs without a suffix."""
    found = []
    for parent, folders, names in os.walk(folder):
        if "pyvenv.cfg" in names and parent != str(folder):
            folders[:], names = [], []
        folders[:] = [name for name in folders if not name.startswith(".") and name not in NOT_OURS]
        for name in names:
            if name.lower().endswith(SCRIPTS) or ("." not in name and os.access(Path(parent, name), os.X_OK)):
                found += [] if name.startswith(".") else [os.path.relpath(Path(parent, name), folder)]
    return sorted(found)


def code_hash(folder: Path) -> str:
    return _edition(folder, [folder / name for name in code_files(folder)]).digest


def edition_of(folder: Path, others: list[str]) -> Edition:
    """Each host may have variables of its own, so those are no part of it."""
    paths = project_files(folder, [*others, *code_files(folder)])
    return _edition(folder, [path for path in paths if path != folder / DOTENV])


def _edition(folder: Path, paths: list[Path]) -> Edition:
    digest, saved = hashlib.sha256(), 0.0
    for path in paths:
        try:
            found = path.stat()
            content = _digest(path, found.st_ctime_ns, found.st_size)
        except OSError:  # a broken link, another user's file, or a deployment under way: a worker must carry on
            continue
        digest.update(os.fsencode(os.path.relpath(path, folder)) + b"\0" + content)
        saved = max(saved, found.st_mtime)
    return Edition(digest.hexdigest()[:20], saved)


@lru_cache(maxsize=20_000)
def _digest(path: Path, *_unchanged: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
