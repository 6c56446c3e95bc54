"""Brings the files and the app's edits together.

The workspace remembers each definition as the files last had it. Whichever side has changed it since then wins;
if both have, that is a conflict, and nothing is applied.
"""

from contextlib import suppress
from functools import partial

from django.db import transaction

from tidemill.actions import editions
from tidemill.actions.actor import Actor
from tidemill.actions.apply import Applied, project_workspace
from tidemill.actions.definitions import commit, orphaned_readers
from tidemill.core.errors import Conflict, TidemillError
from tidemill.spec.files import ProjectFiles
from tidemill.spec.secrets import conceal
from tidemill.store.database import current_home, is_shared
from tidemill.store.definitions import SETTINGS, Item, Key, check_items, read_items
from tidemill.store.models import Workspace
from tidemill.store.vault import digest


def merge_files(actor: Actor, fingerprint: str, *, dry_run: bool, force: bool, unless_behind: bool) -> Applied:
    home = current_home()
    files = ProjectFiles(home.project)
    while True:
        workspace = project_workspace() or Workspace(from_files=True)
        before = workspace.revision, workspace.edition
        if is_shared() and unless_behind and editions.is_behind(home, workspace):
            return Applied(warnings=[editions.BEHIND])
        stored = _stored(workspace)
        with files.explaining():
            filed = _filed(files, stored)
            items, kept = (filed, []) if force else _merge(workspace, stored, filed)
            project = check_items(items)
        workspace.fingerprint, workspace.sql_files = fingerprint, files.other_sql_files
        if is_shared():
            editions.record(home, workspace)
        # Checking a large project takes seconds, which the scheduler must not spend waiting for the lock.
        with transaction.atomic():
            if ((now := project_workspace() or Workspace()).revision, now.edition) == before:
                workspace.filed = {" ".join(key): _mark(item) for key, item in filed.items()}
                warnings = orphaned_readers(workspace, project)
                changes = commit(actor, workspace, items, project)
                transaction.set_rollback(dry_run)
                if is_shared():
                    transaction.on_commit(partial(editions.note_level, home, workspace))
                return Applied(changes, kept, warnings)


def _stored(workspace: Workspace) -> dict[Key, Item]:
    if workspace.id is None:
        return {}
    with suppress(TidemillError):
        return read_items(workspace)
    # With the key lost, the files are the way to store the secrets again.
    return read_items(workspace, secrets=False)


def _filed(files: ProjectFiles, stored: dict[Key, Item]) -> dict[Key, Item]:
    # An export names a variable for each secret that was typed; those need not be typed again.
    remembered = {name: item.variables for (kind, name), item in stored.items() if kind == "connection"}
    parsed = files.parse(remembered)
    items = {SETTINGS: Item(parsed.workspace.written())}
    for name, connection in parsed.connections.items():
        items["connection", name] = Item(
            *conceal(name, files.written["connections"][name], connection, files.variables[name])
        )
    items |= {("model", name): Item(model.written()) for name, model in parsed.models.items()}
    return items | {("job", name): Item(job.written()) for name, job in parsed.jobs.items()}


def _mark(item: Item | None) -> str | None:
    return digest(item.definition) if item else None


def _merge(workspace: Workspace, stored: dict[Key, Item], filed: dict[Key, Item]) -> tuple[dict[Key, Item], list[str]]:
    items, kept, conflicts = {}, [], []
    for key in filed | stored:
        ours, theirs, base = stored.get(key), filed.get(key), workspace.filed.get(" ".join(key))
        label = " ".join(key) if key != SETTINGS else "the workspace's settings"
        if _mark(ours) in (base, _mark(theirs)):
            chosen = theirs
        elif _mark(theirs) == base:
            chosen = ours
            kept.append(f"{label}, {'made' if base is None else 'changed' if ours else 'removed'} in the app")
        else:
            conflicts.append(label)
            continue
        if chosen:
            items[key] = chosen
    if conflicts:
        raise Conflict(
            f"Changed both in the files and in the app: {', '.join(conflicts)}. Nothing was applied. "
            "To keep both, write it in the files just as `tidemill export` prints it, apply that, "
            "and then make your edit again. `tidemill apply --force` discards all that was done in the app."
        )
    return items, kept
