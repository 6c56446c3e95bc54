"""Puts a backup in place. It runs before the state is opened."""

import os
import shutil
import tarfile
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

lazy from django.db import transaction

from tidemill import cluster, storage
from tidemill.core.errors import BadInput, Conflict, TidemillError
from tidemill.engine.lease import alone
from tidemill.home import Home
from tidemill.spec.folder import PROJECT_FILE
from tidemill.warehouse import launch
lazy from tidemill.actions.actor import COMMAND_LINE
lazy from tidemill.actions.apply import apply_files, project_workspace
lazy from tidemill.actions.export import export_files
lazy from tidemill.store.models import Counter
lazy from tidemill.store.sealed import locked_connections, reseal_plain_connections

MANIFEST = "backup.json"


def refuse_if_shared() -> None:
    """A file that lacked the state or the uploads would pass for a backup until the day it was needed."""
    if shared := _shared():
        state = "the state with pg_dump" if cluster.database_url() else "the .tidemill folder"
        files = "the storage" if storage.VARIABLE in shared else "the .tidemill folder"
        raise BadInput(
            f"{shared} set, so one file cannot hold a whole backup. Back up {state}, then {files}, and keep the key "
            "and a backup of the warehouse. Stop Tidemill before you copy .tidemill. docs/storage.md has the steps."
        )


def _shared() -> str:
    names = [name for name in (cluster.DATABASE, storage.VARIABLE) if os.environ.get(name, "").strip()]
    return f"{' and '.join(names)} {'are' if names[1:] else 'is'}" if names else ""


def restore(home: Home, backup: Path, *, key: Path | None = None, force: bool = False) -> Path | None:
    """The state that was there, if any, is moved to a folder, which it returns."""
    if shared := _shared():
        raise BadInput(
            f"A backup file holds the state of one machine, but {shared} set. Restore without that, then move to an "
            "empty database and storage: see docs/storage.md."
        )
    if home.database.exists() and not force:
        raise Conflict(f"{home.project} already has a state. With --force, that is moved aside.")
    home.project.mkdir(parents=True, exist_ok=True)
    aside = None
    with TemporaryDirectory(dir=home.project, prefix=".tidemill-restore-") as folder, ExitStack() as stack:
        (fresh := Home(Path(folder))).create()
        _unpack(backup, fresh)
        if key or (home.key.exists() and not fresh.key.exists()):
            shutil.copyfile(key or home.key, fresh.key)
            fresh.key.chmod(0o600)
        os.sync()
        if home.state.exists():
            stack.enter_context(alone(home, "restore a backup"))
            for warehouse in home.state.glob("warehouses/*"):
                launch.stop(home, int(warehouse.name))
            aside = home.state.rename(home.project / f".tidemill-before-{datetime.now(UTC):%Y-%m-%dT%H%M%S.%f}")
        fresh.state.rename(home.state)
    return aside


def _unpack(backup: Path, home: Home) -> None:
    try:
        with tarfile.open(backup) as archive:
            if getattr(archive.next(), "name", None) != MANIFEST:
                raise tarfile.ReadError("it has no manifest")
            archive.extractall(home.state, filter="data")
            # tarfile takes a file that ends between two entries for a whole one.
            archive.fileobj.seek(archive.offset)
            if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it ends early")
    except (tarfile.TarError, EOFError) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise BadInput(f"{backup} is not a whole Tidemill backup: {cause}. Nothing was changed.") from None


def settle_in(home: Home) -> list[str]:
    """Once the restored state is open. Returns the connections whose secrets this key does not open."""

    # A warehouse elsewhere has seen later revisions of this state, and would keep their models in the place of ours.
    Counter.objects.filter(name__in=(Counter.STATE, Counter.MARKED)).delete()
    COMMAND_LINE.audit(None, "restore", "instance")
    if (workspace := project_workspace()) and not (home.project / PROJECT_FILE).exists():
        export_files(COMMAND_LINE, workspace, home.project)
    with transaction.atomic():
        reseal_plain_connections()
    if locked_connections():
        with suppress(TidemillError):  # the files and the environment may have them
            apply_files(COMMAND_LINE)
    return locked_connections()
