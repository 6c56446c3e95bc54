"""Files that people upload to sync. Each workspace has one folder of them, in the storage."""

import shutil
import unicodedata
from itertools import count
from typing import IO

from tidemill.actions.actor import Actor
from tidemill.actions.definitions import NEW, save_definition
from tidemill.connectors.files.folder import Entry, Folder
from tidemill.connectors.files.uploads import uploads_folder
from tidemill.core.errors import BadInput, Conflict, NotFound
from tidemill.spec.connections.files import FORMATS, data_stem
from tidemill.store.models import Role, Workspace
from tidemill.store.runtime import runtime_of

KIND = "uploads"
LARGEST_FILE, LARGEST_FOLDER = 30_000_000, 2_000_000_000
LONGEST_NAME = 200


def list_uploads(actor: Actor, workspace: Workspace) -> list[Entry]:
    actor.require(Role.MEMBER, workspace, "see the uploads")
    return _folder(workspace).list("*")


def upload_file(
    actor: Actor, workspace: Workspace, name: str, content: IO[bytes], size: int, *, replace: bool = False
) -> str:
    """The name of the connection that reads it, which the first upload makes."""
    actor.require(Role.ADMIN, workspace, "upload a file")
    name = stored_name(name)
    if not size:
        raise BadInput(f"{name} is empty. Choose a file that has rows.")
    if size > LARGEST_FILE:
        raise BadInput(f"{name} is over {LARGEST_FILE // 10**6} MB. Zip it, or read it from a folder or a bucket.")
    sizes = {entry.name: entry.size for entry in list_uploads(actor, workspace)}
    if sizes.pop(name, None) is not None and not replace:
        raise Conflict(f"There is already an upload named {name}. Choose to replace it, or rename your file.")
    if sum(sizes.values()) + size > LARGEST_FOLDER:
        raise Conflict(f"A workspace keeps up to {LARGEST_FOLDER // 10**9} GB of uploads. Remove some first.")
    connection = _connection(actor, workspace)
    with _folder(workspace).write(name) as file:
        shutil.copyfileobj(content, file)
    actor.audit(workspace, "upload file", name, f"{size:,} bytes")
    return connection


def remove_upload(actor: Actor, workspace: Workspace, name: str) -> None:
    """The tables that were synced from it stay."""
    actor.require(Role.ADMIN, workspace, "remove an upload")
    name = unicodedata.normalize("NFC", name)
    if name not in (entry.name for entry in list_uploads(actor, workspace)):
        raise NotFound(f"There is no upload named {name}.")
    _folder(workspace).remove(name)
    actor.audit(workspace, "remove upload", name)


def stored_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name)
    unfit = any(letter in "/\\" or unicodedata.category(letter) in ("Cc", "Cs") for letter in name)
    if unfit or len(name.encode()) > LONGEST_NAME:
        raise BadInput(f"A file's name has up to {LONGEST_NAME} bytes, and no slash or control character. Rename it.")
    if not data_stem(name):
        raise BadInput(f"'{name}' is not a data file. Upload one of {', '.join(FORMATS)}, plain or as .gz or .zip.")
    return name


def _folder(workspace: Workspace) -> Folder:
    return uploads_folder(KIND, runtime_of(workspace))


def _connection(actor: Actor, workspace: Workspace) -> str:
    kinds: dict[str, str] = dict(workspace.connections.order_by("id").values_list("name", "kind"))
    if found := next((name for name, kind in kinds.items() if kind == KIND), None):
        return found
    name = next(name for number in count(1) if (name := KIND if number == 1 else f"{KIND}_{number}") not in kinds)
    save_definition(actor, workspace, "connection", name, {"kind": KIND}, NEW)
    return name
