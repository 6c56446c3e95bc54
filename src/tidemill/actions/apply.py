"""Applies the project files to the state, all at once or not at all."""

import difflib
import json
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from django.db import transaction
from django.utils import timezone

from tidemill.actions.actor import Actor
from tidemill.core.errors import Conflict
from tidemill.core.masking import MASK, Masker
from tidemill.spec.folder import fingerprint
from tidemill.store.database import current_home
from tidemill.store.models import Connection, Job, JobVersion, Model, Request, Workspace
from tidemill.store.requests import ask
from tidemill.store.vault import seal, sign

if TYPE_CHECKING:
    from tidemill.spec.project import Project


@dataclass(frozen=True)
class Change:
    verb: Literal["add", "change", "remove"]
    kind: Literal["workspace", "connection", "model", "job"]
    name: str
    # Lines that start with - or +, without secrets.
    diff: list[str]


def project_workspace() -> Workspace | None:
    return Workspace.objects.filter(from_files=True).first()


def apply_files(actor: Actor, *, dry_run: bool = False, if_changed: bool = False) -> list[Change]:
    actor.require_operator("apply the project files")
    folder, workspace = current_home().project, project_workspace()
    # Taken before reading, so that an edit made meanwhile is not taken for applied.
    named = workspace.sql_files if workspace else []
    seen = sign(fingerprint(folder, named))
    if if_changed and workspace and workspace.fingerprint == seen:
        return []

    from tidemill.spec.files import ProjectFiles  # a command on unchanged files needs no parser

    files = ProjectFiles(folder)
    project = files.read()
    with transaction.atomic():
        workspace = project_workspace() or Workspace(from_files=True)
        workspace.fingerprint = seen
        workspace.sql_files = sorted(f for m, f in files.sql_files.items() if f != f"models/{m.replace('.', '/')}.sql")
        changes = _Saver(actor, workspace, project, files.written).save()
        transaction.set_rollback(dry_run)
    return changes


class _Saver:
    def __init__(self, actor: Actor, workspace: Workspace, project: "Project", written: dict[str, Any]) -> None:
        self._actor = actor
        self._workspace = workspace
        self._project = project
        self._written = written
        self._mask = Masker(secret for c in project.connections.values() for secret in c.secrets())
        self._changes: list[Change] = []

    def save(self) -> list[Change]:
        self._settings()
        self._connections()
        self._models()
        self._jobs()
        if self._changes:
            # By the clock, so that it still grows in a warehouse that has outlived the state.
            self._workspace.revision = max(self._workspace.revision + 1, time.time_ns() // 1000)
            ask(Request.Kind.DEFINE)
        self._workspace.save()
        for change in self._changes:
            self._actor.audit(self._workspace, f"{change.verb} {change.kind}", change.name, "\n".join(change.diff))
        return self._changes

    def _note(self, kind: Any, name: str, old: object, new: object, unseen: str = "") -> None:
        """`unseen` explains a change that the definition as written does not show."""
        verb: Any = "add" if old is None else "remove" if new is None else "change"
        before, after = ([self._mask(line) for line in _outline(side)] for side in (old, new))
        diff = [
            line for line in difflib.unified_diff(before, after, n=0, lineterm="") if line[:2] not in ("@@", "--", "++")
        ]
        self._changes.append(Change(verb, kind, name, diff or ([unseen] if unseen else [])))

    def _settings(self) -> None:
        from tidemill.spec.plans import limits_of

        workspace, settings = self._workspace, self._project.workspace
        if Workspace.objects.filter(name=settings.name).exclude(id=workspace.id).exists():
            raise Conflict(f"Another workspace is named '{settings.name}'. Choose another name in tidemill.yaml.")
        definition = settings.model_dump(mode="json", exclude_unset=True)
        if workspace.id is None or definition != workspace.definition:
            self._note("workspace", settings.name, workspace.id and workspace.definition, definition)
        workspace.name, workspace.definition = settings.name, definition
        workspace.limits_data = msgspec.to_builtins(limits_of(self._project))
        workspace.save()

    def _connections(self) -> None:
        rows = {row.name: row for row in self._workspace.connections.all()}
        for name, connection in self._project.connections.items():
            row = rows.pop(name, None) or Connection(workspace=self._workspace, name=name)
            secrets = sorted(set(connection.secrets()))
            sealed = {"definition": connection.model_dump(mode="json", exclude_unset=True), "secrets": secrets}
            sealed["definition"] |= {"kind": connection.kind}  # type: ignore[operator]
            shown = self._masked(self._written["connections"].get(name, {"kind": connection.kind}), secrets)
            if (row.signature, row.definition) != (sign(sealed), shown):
                if row.id or name in self._written["connections"]:
                    self._note("connection", name, row.definition, shown, "a secret or a variable has changed")
                row.kind, row.definition, row.sealed, row.signature = connection.kind, shown, seal(sealed), sign(sealed)
                row.save()
        for row in rows.values():
            self._note("connection", row.name, row.definition, None)
            row.delete()

    def _masked(self, value: Any, secrets: list[str]) -> Any:
        if isinstance(value, dict):
            return {key: self._masked(item, secrets) for key, item in value.items()}
        if isinstance(value, list):
            return [self._masked(item, secrets) for item in value]
        # Here, unlike in a log, even the shortest secret can be found: it is a whole value, or a URL's password.
        for secret in filter(None, secrets):
            value = (
                MASK
                if str(value) == secret
                else value.replace(f":{secret}@", f":{MASK}@")
                if isinstance(value, str)
                else value
            )
        return self._mask(value) if isinstance(value, str) else value

    def _models(self) -> None:
        rows = {row.name: row for row in self._workspace.models.all()}
        for name, model in self._project.models.items():
            row = rows.pop(name, None) or Model(workspace=self._workspace, name=name)
            definition, resolved = self._written["models"][name], model.model_dump(mode="json", exclude_unset=True)
            if (row.definition, row.resolved) != (definition, resolved):
                self._note("model", name, row.definition, definition, "what it reads has changed")
                row.definition, row.resolved = definition, resolved
                row.save()
        for row in rows.values():
            self._note("model", row.name, row.definition, None)
            row.delete()

    def _jobs(self) -> None:
        from tidemill.spec.job import STAGES
        from tidemill.spec.plans import plan_of

        rows = {row.name: row for row in self._workspace.jobs.filter(deleted=False).select_related("version")}
        for position, (name, job) in enumerate(self._project.jobs.items()):
            plan = plan_of(self._project, name)
            row = rows.pop(name, None) or Job.objects.create(
                workspace=self._workspace,
                name=name,
                owner=self._actor.user,
                schedule=msgspec.to_builtins(plan.schedule),
            )
            definition, plan_data = job.model_dump(mode="json", exclude_unset=True), msgspec.json.encode(plan).decode()
            old = None if row.removed else row.version
            if not old or (old.definition, old.plan_data) != (definition, plan_data):
                self._note(
                    "job",
                    name,
                    old and old.definition,
                    definition,
                    "a model, connection or job that it uses has changed",
                )
                number = row.version.number + 1 if row.version else 1
                row.version = JobVersion.objects.create(
                    job=row,
                    number=number,
                    saved_by=self._actor.user,
                    rescheduled=old.rescheduled if old and old.plan.schedule == plan.schedule else timezone.now(),
                    definition=definition,
                    plan_data=plan_data,
                )
            elif row.position == position:
                continue
            if row.removed:  # it is back, and owes nothing for the time that it was away
                Job.objects.filter(id=row.id).update(schedule=None, owed_to="")
            row.title, row.stage = job.title or name, job.stage or STAGES[job.work]
            row.position, row.removed = position, False
            row.save(update_fields=["version", "title", "stage", "position", "removed"])
        for row in rows.values():
            if not row.removed:
                self._note("job", row.name, row.current.definition, None)
                row.removed = True
                row.save(update_fields=["removed"])


def _outline(value: object, path: str = "") -> list[str]:
    """A line for each value, with the keys that lead to it."""
    if isinstance(value, dict) and (value or not path):
        return [line for key, item in value.items() for line in _outline(item, f"{path}.{key}".lstrip("."))]
    if isinstance(value, str):
        return [f" {path}: {line}" for line in value.splitlines()]
    return [] if value is None and not path else [f" {path}: {json.dumps(value, ensure_ascii=False)}"]
