"""Carries a project's files over, when it is first given shared storage."""

import fcntl
import logging
import secrets
from pathlib import Path

from tidemill import cluster
from tidemill.home import Home
from tidemill.storage import Storage, storage_of
lazy from tidemill.steps.index.generations import Generations
lazy from tidemill.steps.index.shared import SharedGenerations

log = logging.getLogger(__name__)


def share_files(home: Home) -> None:
    """Does nothing if there is nothing to carry. An upload or an index that the storage already has stands."""
    storage, folders = storage_of(home), [home.state / "jobs", home.state / "uploads"]
    in_use = home.state / "keeps-files"
    if not storage.shared and cluster.database_url():
        in_use.touch()
    # Files that came with a copy of the project may be those of another state.
    ours = any(sign.exists() for sign in (home.database, home.moved, in_use))
    if not (storage.shared and ours and any(folder.exists() for folder in folders)):
        return
    with (home.state / "sharing.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folders := [folder for folder in folders if folder.exists()]):
            return
        aside = home.state / f"before-storage-{secrets.token_hex(4)}"
        log.warning("Copying this project's files to the storage. The originals go to %s, for you to delete.", aside)
        for job in home.state.glob("jobs/*"):
            storage.put_all([path for path in job.glob("runs/**/*") if path.is_file()])
            _share_index(home, int(job.name))
        for uploads in home.state.glob("uploads/*"):
            _share_uploads(storage, uploads)
        aside.mkdir()
        for folder in folders:
            folder.rename(aside / folder.name)


def _share_uploads(storage: Storage, folder: Path) -> None:
    there = {entry.name for entry in storage.entries(folder)}
    # Oldest first, since a sync goes by their age.
    for file in sorted(folder.glob("[!.]*"), key=lambda file: file.stat().st_mtime_ns):
        if file.name not in there:
            storage.put(file)


def _share_index(home: Home, job: int) -> None:
    shared = SharedGenerations(home, job)
    if (own := Generations(home, job).current()) and not shared.current():
        draft = shared.draft(None)
        for file in own.iterdir():
            (draft / file.name).hardlink_to(file)
        shared.publish(draft)
