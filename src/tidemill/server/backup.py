"""A backup: one tar file with the state as it stood at one instant, as if the power had gone then.

While it holds the state's write lock, the scheduler can neither record nor start a step. So all that the warehouses
have and the state does not is the work of steps that were under way, as after any crash.
"""

import io
import json
import os
import shutil
import sqlite3
import tarfile
from contextlib import ExitStack, closing, suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

import duckdb
from django.conf import settings
from django.db import transaction
from django.utils import timezone

from tidemill.actions.actor import Actor
from tidemill.core.errors import Conflict, TidemillError
from tidemill.engine.housekeeping import held_off
from tidemill.home import Home, flush
from tidemill.server.restore import MANIFEST, refuse_if_shared
from tidemill.store.models import Counter, Job, Workspace
from tidemill.warehouse.database import SETTINGS

# The first tries let the scheduler carry on while the large files are copied.
HOPEFUL_TRIES, TRIES = 2, 8
# DuckDB's three headers. A checkpoint ends by rewriting one.
HEADERS = 3 * 4096


def back_up(actor: Actor, home: Home, target: Path, *, with_key: bool = False) -> None:
    actor.require_operator("make a backup")
    refuse_if_shared()
    if target.exists():
        raise Conflict(f"{target} is already there. Name another file, or remove it first.")
    with (
        NamedTemporaryFile(dir=target.parent, prefix=f".{target.name}.") as draft,
        TemporaryDirectory(dir=home.state, prefix="backup-") as folder,
        held_off(home),
    ):
        for tries in range(TRIES):
            (copy := Home(Path(folder, str(tries)))).state.mkdir(parents=True)
            if (newest_run := _snapshot(home, copy, hold_on=tries >= HOPEFUL_TRIES)) is not None:
                break
            shutil.rmtree(copy.project)
        else:
            raise TidemillError("The warehouse changed during every try to copy it. Back up at a quieter time.")
        with tarfile.open(fileobj=draft, mode="w") as archive:
            _add_text(archive, MANIFEST, json.dumps({"version": version("tidemill"), "made": str(timezone.now())}))
            if with_key:
                _add_text(archive, home.key.name, f"{settings.SECRET_KEY!s}\n")
            for path in sorted(copy.state.iterdir()):
                archive.add(path, path.name)
            _add_runs(archive, home, newest_run)
        draft.flush()
        os.fsync(draft.fileno())
        Path(draft.name).replace(target)
        Path(draft.name).touch()  # for the block to remove
    flush(target.parent)
    actor.audit(None, "back up", target.name, "with the key" if with_key else "")


def _snapshot(home: Home, copy: Home, *, hold_on: bool) -> int | None:
    """The id of its newest run, or None if a warehouse was rewritten meanwhile."""
    with closing(sqlite3.connect(home.database)) as state, ExitStack() as lock:
        lock.enter_context(transaction.atomic())
        state.executescript("begin; select count(*) from sqlite_master")
        newest_run = Counter.objects.filter(name=Counter.RUN).values_list("value", flat=True).first() or 0
        spaces = [each for each in Workspace.objects.values_list("id", flat=True) if home.warehouse(each).exists()]
        headers = [_headers(home.warehouse(each)) for each in spaces]
        try:
            for each in spaces:
                copy.warehouse(each).parent.mkdir(parents=True)
                for log in home.warehouse(each).parent.glob("*.wal*"):
                    shutil.copy(log, copy.warehouse(each).parent)
            for job in Job.objects.filter(deleted=False).values_list("id", flat=True):
                if (index := home.job(job) / "index").exists():  # its files never change, so links will do
                    shutil.copytree(index, copy.job(job) / "index", symlinks=True, copy_function=os.link)
            if (uploads := home.state / "uploads").exists():  # each is replaced whole, never changed
                drafts = shutil.ignore_patterns(".*")
                shutil.copytree(uploads, copy.state / uploads.name, ignore=drafts, copy_function=os.link)
        except FileNotFoundError, shutil.Error:
            return None
        if not hold_on:
            lock.close()
        # Between checkpoints, DuckDB writes only to blocks that neither the headers nor that log refer to.
        for each in spaces:
            shutil.copy(home.warehouse(each), copy.warehouse(each))
        if headers != [_headers(home.warehouse(each)) for each in spaces]:
            return None
        lock.close()
        with closing(sqlite3.connect(copy.database)) as kept:
            state.backup(kept)
    return newest_run if all(_opens(copy.warehouse(each)) for each in spaces) else None


def _headers(database: Path) -> bytes:
    with database.open("rb") as file:
        return file.read(HEADERS)


def _opens(database: Path) -> bool:
    try:
        with duckdb.connect(database, config=SETTINGS | {"enable_external_access": False}) as connection:
            connection.execute("checkpoint")
    except duckdb.Error:
        return False
    return True


def _add_runs(archive: tarfile.TarFile, home: Home, newest: int) -> None:
    for run in home.state.glob("jobs/*/runs/*"):
        for folder, _, names in os.walk(run) if run.name.isdecimal() and int(run.name) <= newest else ():
            for path in (Path(folder, name) for name in names):
                # A step that is under way may remove its own drafts.
                with suppress(FileNotFoundError), path.open("rb") as file:
                    archive.addfile(archive.gettarinfo(arcname=str(path.relative_to(home.state)), fileobj=file), file)


def _add_text(archive: tarfile.TarFile, name: str, text: str) -> None:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode, entry.mtime = len(text.encode()), 0o600, int(timezone.now().timestamp())
    archive.addfile(entry, io.BytesIO(text.encode()))
