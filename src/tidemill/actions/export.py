"""The state, as project files."""

import io
import shutil
from pathlib import Path
from typing import Any

from django.utils import timezone
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString

from tidemill.actions.actor import Actor
from tidemill.spec.folder import PROJECT_FILE, job_files, model_files
from tidemill.store.database import current_home
from tidemill.store.definitions import as_file, read_items
from tidemill.store.models import Role, Workspace


def export_text(actor: Actor, workspace: Workspace) -> str:
    """One tidemill.yaml that holds everything but the secrets, for each of which it names a variable."""
    actor.require(Role.MEMBER, workspace, "export the definitions")
    return as_yaml(
        {section: value for section, value in as_file(read_items(workspace, secrets=False)).items() if value}
    )


def export_files(actor: Actor, workspace: Workspace, folder: Path) -> Path | None:
    """Models go to SQL files. The files that it replaces are moved to a folder, which it returns."""
    actor.require_operator("write the project files")
    data = as_file(read_items(workspace, secrets=False))
    files = {}
    for name, model in list(data["models"].items()):
        files[folder / "models" / f"{name.replace('.', '/', 1)}.sql"] = model["sql"]
        data["models"][name] = {key: value for key, value in model.items() if key != "sql"}
    data["models"] = {name: model for name, model in data["models"].items() if model}
    files[folder / PROJECT_FILE] = as_yaml({section: value for section, value in data.items() if value})

    attic = current_home().state / "replaced" / f"{timezone.now():%Y-%m-%dT%H%M%S.%f}"
    for old in (folder / PROJECT_FILE, *job_files(folder), *model_files(folder)):
        if old.exists() and old.read_bytes() != files.get(old, "").encode():
            (kept := attic / old.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(old, kept)
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    return attic if attic.exists() else None


def as_yaml(data: dict[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 120
    yaml.indent(mapping=2, sequence=4, offset=2)
    if data:
        yaml.dump(_readable(data), text)
    return text.getvalue()


def _readable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _readable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_readable(item) for item in value]
    block = isinstance(value, str) and "\n" in value and value.replace("\n", "").isprintable()
    return LiteralScalarString(value) if block else value
