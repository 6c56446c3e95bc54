"""A workspace's definitions as one value: read from the state, changed, checked as a whole, and stored again."""

import difflib
import json
import time
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from django.db.models import Q
from django.utils import timezone

from tidemill.core.errors import Conflict
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.spec.job import STAGES
from tidemill.spec.outlines import Outliner
from tidemill.spec.plans import limits_of, plan_of
from tidemill.spec.project import Project, ProjectFile
from tidemill.spec.secrets import address_of
from tidemill.spec.variables import fill
from tidemill.store.database import is_state
from tidemill.store.models import Connection, Job, Model, Request, User, Workspace
from tidemill.store.requests import ask
from tidemill.store.sealed import contents
from tidemill.store.vault import seal, sign, unseal

Kind = Literal["workspace", "connection", "model", "job"]
Key = tuple[Kind, str]
SETTINGS: Key = ("workspace", "")
# The keys of a job that say when it runs, and not what it does.
WHEN = {"cron", "timezone", "catch_up", "after", "due", "title"}


@dataclass(frozen=True)
class Item:
    # As it is shown and exported, so with no secret in it.
    definition: dict[str, Any]
    # For a connection, the value of each `${NAME}`.
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def stamp(self) -> str:
        """Changes with the definition, so that an editor can tell whether someone else has saved meanwhile."""
        return sign([self.definition, self.variables])[:20]


@dataclass(frozen=True)
class Change:
    verb: Literal["add", "change", "remove"]
    kind: Kind
    name: str
    # Lines that start with - or +, without secrets.
    diff: list[str]


def read_items(workspace: Workspace, *, secrets: bool = True, named: str | None = None) -> dict[Key, Item]:
    """With `named`, only the settings and what has that name."""
    items, wanted = {SETTINGS: Item(workspace.definition)}, Q() if named is None else Q(name=named)
    for row in workspace.connections.filter(wanted).order_by("id"):
        if row.definition != {"kind": "embedded"}:
            items["connection", row.name] = Item(row.definition, unseal(row.sealed)["variables"] if secrets else {})
    for name, definition in workspace.models.filter(wanted).order_by("id").values_list("name", "definition"):
        items["model", name] = Item(definition)
    jobs = workspace.jobs.filter(wanted, removed=False, ad_hoc=False).order_by("position", "id")
    for name, definition in jobs.values_list("name", "version__definition"):
        items["job", name] = Item(definition)
    return items


def as_file(items: dict[Key, Item], *, filled: bool = False) -> dict[str, Any]:
    """In the shape of tidemill.yaml."""
    data: dict[str, Any] = {"workspace": items[SETTINGS].definition, "connections": {}, "models": {}, "jobs": {}}
    for (kind, name), item in items.items():
        if kind != "workspace":
            wanted = filled and kind == "connection"
            data[f"{kind}s"][name] = fill(item.definition, item.variables) if wanted else item.definition
    return data


def check_items(items: dict[Key, Item]) -> Project:
    """Raises `ValidationError` or `Mistake`, at places in the shape of tidemill.yaml."""
    return ProjectFile.model_validate(as_file(items, filled=True)).resolve()


def store_items(workspace: Workspace, items: dict[Key, Item], project: Project, user: User | None) -> list[Change]:
    """Inside a transaction. `project` is what `check_items` made of the items."""
    writer = _Writer(workspace, items, project, user)
    for section in (writer.settings, writer.connections, writer.models, writer.jobs):
        section()
    if writer.changes:
        # By the clock, so that it still grows in a warehouse that has outlived the state.
        workspace.revision = max(workspace.revision + 1, time.time_ns() // 1000)
        ask(Request.Kind.DEFINE)
    workspace.save()
    return writer.changes


class _Writer:
    def __init__(self, workspace: Workspace, items: dict[Key, Item], project: Project, user: User | None) -> None:
        self._workspace, self._items, self._project, self._user = workspace, items, project, user
        self._outliner = Outliner(project.models)
        # The address guard applies to what a guest types. Without a user, it is the files or the command line.
        self._guest = user is not None and not user.is_operator
        self.changes: list[Change] = []

    def _note(self, kind: Kind, name: str, old: object, new: object, unseen: str = "") -> None:
        """`unseen` explains a change that the definition does not show."""
        lines = diff(old, new) or ([unseen] if unseen else [])
        self.changes.append(Change("add" if old is None else "remove" if new is None else "change", kind, name, lines))

    def settings(self) -> None:
        workspace, name, definition = self._workspace, self._project.workspace.name, self._items[SETTINGS].definition
        if Workspace.objects.filter(name=name).exclude(id=workspace.id).exists():
            raise Conflict(f"Another workspace is named '{name}'. Choose another name.")
        if workspace.id is None or definition != workspace.definition:
            self._note("workspace", name, workspace.id and workspace.definition, definition)
        if definition.get("heartbeat") != workspace.definition.get("heartbeat"):
            workspace.guarded = self._guest
        workspace.name, workspace.definition, workspace.limits = name, definition, limits_of(self._project)
        workspace.limits_data = msgspec.to_builtins(workspace.limits)
        workspace.save()

    def connections(self) -> None:
        rows = {row.name: row for row in self._workspace.connections.all()}
        for name, connection in self._project.connections.items():
            row = rows.pop(name, None) or Connection(workspace=self._workspace, name=name)
            item = self._items.get(("connection", name), Item({"kind": connection.kind}))
            sealed = contents(connection, item.variables)
            if connection.kind == "postgres" and is_state(sealed["definition"]["url"]):
                raise Conflict(
                    f"The connection {name} leads to Tidemill's own state, where members could read sessions and "
                    "password hashes. Give it another database, or a user who may not read those tables."
                )
            if (row.signature, row.definition) != (signature := sign(sealed), item.definition):
                if row.id or name != WAREHOUSE or connection.kind != "embedded":
                    self._note("connection", name, row.definition, item.definition, "a secret or variable has changed")
                row.guarded = self._guards(row, item, sealed["definition"])
                row.kind, row.definition = connection.kind, item.definition
                row.sealed, row.signature = seal(sealed), signature
                row.save()
        for row in rows.values():
            self._note("connection", row.name, row.definition, None)
            row.delete()

    def _guards(self, row: Connection, item: Item, definition: Any) -> bool:
        """A guest takes a connection over by changing its address, and the operator by any change that shows."""
        if not self._guest:
            return row.guarded and row.definition == item.definition
        if row.id is None:
            return definition["kind"] != "embedded"
        return row.guarded or address_of(unseal(row.sealed)["definition"]) != address_of(definition)

    def models(self) -> None:
        rows = {row.name: row for row in self._workspace.models.all()}
        for name, model in self._project.models.items():
            row = rows.pop(name, None) or Model(workspace=self._workspace, name=name)
            definition = self._items["model", name].definition
            resolved = model.model_dump(mode="json", exclude_unset=True)
            if (row.definition, row.resolved) != (definition, resolved):
                self._note("model", name, row.definition, definition, "what it reads has changed")
                row.definition, row.resolved = definition, resolved
                row.save()
        for row in rows.values():
            self._note("model", row.name, row.definition, None)
            row.delete()

    def jobs(self) -> None:
        known = self._workspace.jobs.filter(deleted=False, ad_hoc=False).select_related("version")
        rows = {row.name: row for row in known}
        for position, (name, job) in enumerate(self._project.jobs.items()):
            row = rows.pop(name, None) or Job.objects.create(workspace=self._workspace, name=name, owner=self._user)
            if self._version(row) or row.position != position:
                row.title, row.stage = job.title or name, job.stage or STAGES[job.work]
                row.position, row.removed = position, False
                row.save(update_fields=["version", "title", "stage", "position", "removed"])
        for row in rows.values():
            if not row.removed:
                self._note("job", row.name, row.current.definition, None)
                row.removed = True
                row.save(update_fields=["removed"])

    def _version(self, row: Job) -> bool:
        """Gives the job a new version if it needs one, and says whether it did."""
        plan, definition = plan_of(self._project, row.name), self._items["job", row.name].definition
        plan_data, old = msgspec.json.encode(plan).decode(), None if row.removed else row.version
        outline = self._outliner.outline(self._project.steps[row.name], self._project.jobs[row.name].work)
        if old and (old.definition, old.plan_data, old.outline) == (definition, plan_data, outline):
            return False
        self._note(
            "job", row.name, old and old.definition, definition, "a model, connection or job that it uses has changed"
        )
        if old is None:  # new, or back in the project: either way it owes nothing for the time before
            fresh = {
                "schedule": msgspec.to_builtins(plan.schedule),
                "slots_after": max(row.slots_after, timezone.now()),
            }
            Job.objects.filter(id=row.id).update(**fresh, owed_to="")
        row.add_version(
            outline,
            saved_by=self._user,
            guarded=old.guarded if old and _work(old.definition) == _work(definition) else self._guest,
            rescheduled=old.rescheduled if old and old.plan.schedule == plan.schedule else timezone.now(),
            definition=definition,
            plan_data=plan_data,
        )
        return True


def _work(job: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in job.items() if key not in WHEN}


def diff(old: object, new: object) -> list[str]:
    lines = difflib.unified_diff(_outline(old), _outline(new), n=0, lineterm="")
    return [line for line in lines if line[:2] in ("- ", "+ ")]


def _outline(value: object, path: str = "") -> list[str]:
    """A line for each value, with the keys that lead to it."""
    if isinstance(value, dict) and (value or not path):
        return [line for key, item in value.items() for line in _outline(item, f"{path}.{key}".lstrip("."))]
    if isinstance(value, str):
        return [f" {path}: {line}" for line in value.splitlines()]
    return [] if value is None and not path else [f" {path}: {json.dumps(value, ensure_ascii=False)}"]
