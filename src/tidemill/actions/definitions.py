"""Changing one definition at a time, as the app and the API do. Each change is checked with all the others."""

from collections.abc import Callable
from typing import Any

from django.db import transaction
from pydantic import ValidationError

from tidemill.actions.actor import Actor
from tidemill.core.errors import BadInput, Conflict, NotFound, suggest
from tidemill.spec.base import Definition, Mistake, within
from tidemill.spec.connections.base import parse_connection
from tidemill.spec.job import Job
from tidemill.spec.mistakes import mistakes
from tidemill.spec.models import Model
from tidemill.spec.project import Project
from tidemill.spec.secrets import address_of, conceal
from tidemill.spec.variables import VARIABLE, fill
from tidemill.spec.workspace import Settings
from tidemill.store.definitions import SETTINGS, WHEN, Change, Item, Key, Kind, check_items, read_items, store_items
from tidemill.store.models import Role, Workspace

# As `stamp`: there must be nothing of this name yet.
NEW = ""
DEFINITIONS: dict[Kind, type[Definition]] = {"workspace": Settings, "model": Model, "job": Job}


class Invalid(BadInput):
    """Each mistake's place starts inside the definition that was saved; those elsewhere have none."""

    def __init__(self, found: list[Mistake], prefix: tuple[str, ...] = ()) -> None:
        self.mistakes = [
            Mistake(str(each), *each.place[len(prefix) :])
            if each.place[: len(prefix)] == prefix
            else Mistake(f"That would break {' '.join(map(str, each.place[:2]))}: {each}")
            for each in found
        ]
        super().__init__("\n".join(f"{'.'.join(map(str, m.place))}: {m}".removeprefix(": ") for m in self.mistakes))


def find_item(workspace: Workspace, kind: Kind, name: str = "") -> tuple[dict[str, Any], str]:
    """A definition as it may be shown, and the stamp to save it with."""
    item = read_items(workspace, named=name).get((kind, name)) or _existing(read_items(workspace), (kind, name))
    return item.definition, item.stamp


def save_definition(
    actor: Actor, workspace: Workspace, kind: Kind, name: str, definition: dict[str, Any], stamp: str | None = None
) -> list[Change]:
    """`name` is empty for the workspace's settings. With a `stamp`, someone else's save since is a conflict."""

    def edit(items: dict[Key, Item]) -> None:
        old = items.get((kind, name))
        if stamp is not None and stamp != (old.stamp if old else NEW):
            raise Conflict(
                f"There is already a {kind} named '{name}'. Choose another name."
                if stamp == NEW
                else "Someone else has changed this since you opened it. Look at their version, then save again."
            )
        try:
            items[kind, name] = new = _item(kind, name, definition, old)
        except (ValidationError, Mistake) as error:
            raise Invalid(mistakes(error)) from None
        _permit(actor, workspace, kind, old, new)

    return _change(actor, workspace, (kind, name), edit)


def remove_definition(
    actor: Actor, workspace: Workspace, kind: Kind, name: str, *, confirmed: bool = False
) -> list[Change]:
    """What cannot do without it refuses the removal. What merely reads a model asks for `confirmed`."""

    def edit(items: dict[Key, Item]) -> None:
        _permit(actor, workspace, kind, _existing(items, (kind, name)), None)
        del items[kind, name]

    if kind == "workspace":
        raise BadInput("A workspace's settings cannot be removed.")
    return _change(actor, workspace, (kind, name), edit, confirmed=confirmed)


def commit(actor: Actor, workspace: Workspace, items: dict[Key, Item], project: Project) -> list[Change]:
    changes = store_items(workspace, items, project, actor.user)
    for change in changes:
        actor.audit(workspace, f"{change.verb} {change.kind}", change.name, "\n".join(change.diff))
    return changes


def orphaned_readers(workspace: Workspace, project: Project) -> list[str]:
    """A warning for each model that the project drops while something in it still reads that model."""
    known = workspace.models.values_list("name", flat=True) if workspace.id else ()
    warnings = []
    for name in [name for name in known if name not in project.models]:
        readers = [other for other, model in project.models.items() if name.lower() in model.reads]
        readers += [job for job, steps in project.steps.items() if any(name.lower() in s.reads for s in steps.values())]
        if readers:
            warnings.append(f"The model {name} is still read by: {', '.join(readers)}.")
    return warnings


def _change(
    actor: Actor, workspace: Workspace, key: Key, edit: Callable[[dict[Key, Item]], None], *, confirmed: bool = True
) -> list[Change]:
    actor.require(Role.ADMIN, workspace, "change what is defined")
    while True:
        current = Workspace.objects.get(id=workspace.id)
        items = read_items(current)
        edit(items)
        try:
            project = check_items(items)
        except (ValidationError, Mistake) as error:
            raise Invalid(mistakes(error), ("workspace",) if key == SETTINGS else (f"{key[0]}s", key[1])) from None
        if not confirmed and (warnings := orphaned_readers(current, project)):
            raise Conflict(f"{' '.join(warnings)} Change those first, or confirm the removal.")
        # Checking a large project takes seconds, which the scheduler must not spend waiting for the lock.
        with transaction.atomic():
            if (locked := Workspace.objects.get(id=workspace.id)).revision == current.revision:
                changes = commit(actor, locked, items, project)
                workspace.refresh_from_db()
                workspace.limits = locked.limits
                return changes


def _existing(items: dict[Key, Item], key: Key) -> Item:
    if key not in items:
        raise NotFound(f"No {key[0]} is named '{key[1]}'. {suggest(key[1], (n for k, n in items if k == key[0]))}")
    return items[key]


def _item(kind: Kind, name: str, definition: dict[str, Any], old: Item | None) -> Item:
    if kind != "connection":
        return Item(DEFINITIONS[kind].model_validate(definition).written())
    variables = _variables_for(definition, old)
    return Item(*conceal(name, definition, parse_connection(fill(definition, variables)), variables))


def _variables_for(definition: dict[str, Any], old: Item | None) -> dict[str, str]:
    """A stored secret stays only where it is and goes only where it went. The environment is never read."""
    moved = old is None or address_of(old.definition) != address_of(definition)

    def check(value: Any, before: Any) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                with within(key):
                    check(item, before.get(key) if isinstance(before, dict) else None)
        elif any(not escaped for escaped, _ in VARIABLE.findall(str(value))) and (moved or value != before):
            why = "The address has changed, so type its secret again" if moved and old else "Type the value itself"
            raise Mistake(f"{why}, in the place of ${{...}}. Variables are for the project files.")

    check(definition, old and old.definition)
    return old.variables if old else {}


def _permit(actor: Actor, workspace: Workspace, kind: Kind, old: Item | None, new: Item | None) -> None:
    before, after = (item.definition if item else {} for item in (old, new))
    changed = {key for key in before | after if before.get(key) != after.get(key)}
    if kind == "workspace" and changed & {"budget", "name"}:
        actor.require(Role.OWNER, workspace, "change a workspace's name or budget")
    # Admins change when things run, even things that only the operator may define.
    only_when = kind == "job" and old and new and changed <= WHEN
    if not only_when and any(_reaches_host(kind, item) for item in (old, new) if item):
        actor.require_operator("define or change what reaches this machine: shell, Python, taps and local paths")


def _reaches_host(kind: Kind, item: Item) -> bool:
    if kind == "connection":
        return parse_connection(fill(item.definition, item.variables)).reaches_host
    return kind == "job" and any(
        step.reaches_host for step in (Job.model_validate(item.definition).steps or {}).values()
    )
