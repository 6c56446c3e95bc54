"""Reads a project's files into one checked project. Each mistake is reported with its file and line."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tidemill.core.errors import BadInput
from tidemill.core.words import counted
from tidemill.spec.base import Mistake, Place, within
from tidemill.spec.documents import Document, read_text
from tidemill.spec.folder import DOTENV, PROJECT_FILE, job_files, model_files, stray_files
from tidemill.spec.job import Job
from tidemill.spec.misspellings import misspellings
from tidemill.spec.mistakes import mistakes
from tidemill.spec.project import Project, ProjectFile
from tidemill.spec.secrets import in_outline, prefix_of
from tidemill.spec.variables import environment, fill, missing

MAX_REPORTED = 20


def check_project(folder: Path) -> tuple[Project, list[str]]:
    """Without its secrets. Also returns warnings."""
    files = ProjectFiles(folder)
    with files.explaining():
        project = files.parse(lenient=True).resolve()
    warnings = [
        f"The connection {name} has variables that are not set, so only its keys were checked."
        for name in files.unchecked
    ]
    if strays := stray_files(folder, files.sql_files.values()):
        more = f", nor {counted(len(strays) - 1, 'other')}" if strays[1:] else ""
        warnings.append(
            f"{strays[0]} is not read{more}. Models go in models/GRAPH/NAME.sql, and jobs in jobs/NAME.yaml."
        )
    return project, [*warnings, *misspellings(project)]


def _default_file(model: str) -> str:
    return f"models/{model.replace('.', '/', 1)}.sql"


class ProjectFiles:
    def __init__(self, folder: Path) -> None:
        if not (folder / PROJECT_FILE).is_file():
            raise BadInput(f"There is no {PROJECT_FILE} in {folder}. Run `tidemill init`, or use -C DIR.")
        self._folder = folder
        self._main = self._document(folder / PROJECT_FILE)
        # The definitions as written, with their variables unfilled.
        self.written: dict[str, Any] = dict(self._main.data)
        # For each model whose SQL is in a file, that file.
        self.sql_files: dict[str, str] = {}
        # For each connection, the variables that it could draw on.
        self.variables: dict[str, dict[str, str]] = {}
        self.unchecked: list[str] = []
        # For each job from the jobs folder: its file, and the keys that lead to it there.
        self._job_homes: dict[str, tuple[Document, Place]] = {}

    @property
    def other_sql_files(self) -> list[str]:
        """Those that are not where a model's name leads."""
        return sorted(file for name, file in self.sql_files.items() if file != _default_file(name))

    def parse(self, remembered: Mapping[str, Mapping[str, str]] = {}, *, lenient: bool = False) -> ProjectFile:
        """`remembered` has, by connection, values for variables that are not set."""
        self.written = dict(self._main.data)
        self._add_jobs()
        self._add_models()
        dotenv = environment(read_text(self._folder / DOTENV, DOTENV) if (self._folder / DOTENV).is_file() else "")
        connections = {}
        for name, written in self._section("connections").items():
            own = {key: value for key, value in remembered.get(name, {}).items() if key.startswith(prefix_of(name))}
            variables = self.variables[name] = own | dotenv
            with within("connections", name):
                if lenient and missing(written, variables):
                    self.unchecked.append(name)
                    connections[name] = in_outline(written, variables)
                else:
                    connections[name] = fill(written, variables)
        return ProjectFile.model_validate(self.written | {"connections": connections})

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except (ValidationError, Mistake) as error:
            lines = dict.fromkeys(self._report(mistake) for mistake in mistakes(error)[:MAX_REPORTED])
            raise BadInput("\n".join(lines)) from None

    def _document(self, path: Path) -> Document:
        name = path.relative_to(self._folder).as_posix()
        return Document.parse(read_text(path, name), name)

    def _section(self, key: str) -> dict[str, Any]:
        section = self.written.get(key) or {}
        if not isinstance(section, dict):
            raise Mistake("Expected 'name: ...' lines here, indented under it.", key)
        self.written[key] = copy = {str(name): value for name, value in section.items()}
        return copy

    def _add_jobs(self) -> None:
        """A file holds one job, named for the file, or several by name, with or without a `jobs:` above."""
        jobs = self._section("jobs")
        for path in job_files(self._folder):
            document = self._document(path)
            found: dict[Any, tuple[Any, Place]]
            if list(document.data) == ["jobs"] and isinstance(listed := document.data["jobs"] or {}, dict):
                found = {name: (job, ("jobs", name)) for name, job in listed.items()}
            elif document.data.keys() & Job.model_fields.keys():
                found = {path.stem: (document.data, ())}
            else:
                found = {name: (job, (name,)) for name, job in document.data.items()}
            for key, (job, place) in found.items():
                if (name := str(key)) in jobs:
                    other = self._job_homes.get(name, (self._main,))[0].name
                    line, _ = document.find(place)
                    raise BadInput(f"{document.name}:{line}: The job '{name}' is also in {other}. Rename one.")
                jobs[name], self._job_homes[name] = job, (document, place)

    def _add_models(self) -> None:
        models = self._section("models")
        claimed = {self._folder / str(m["file"]) for m in models.values() if isinstance(m, dict) and "file" in m}
        for path in model_files(self._folder):
            if path not in claimed:
                models.setdefault(f"{path.parent.name}.{path.stem}", None)
        for name, model in models.items():
            if isinstance(model := model or {}, dict):
                with within("models", name):
                    models[name] = self._with_sql(name, model)

    def _with_sql(self, name: str, model: dict[str, Any]) -> dict[str, Any]:
        file = str(model.get("file") or _default_file(name))
        exists = (self._folder / file).is_file()
        if "sql" in model:
            if exists or "file" in model:
                raise Mistake(f"This model has SQL both here and in {file}. Keep one.", "sql")
            return model
        if not exists:
            raise Mistake(f"This model has no SQL. Write it in {file}, or here under 'sql'.", "file")
        self.sql_files[name] = file
        return model | {"sql": read_text(self._folder / file, file)}

    def _report(self, mistake: Mistake) -> str:
        section, name, *rest = (*mistake.place, "", "")
        document, place = self._main, mistake.place
        if section == "jobs" and name in self._job_homes:
            document, prefix = self._job_homes[name]
            place = (*prefix, *mistake.place[2:])
        line, found = document.find(place)
        if name and section != "workspace" and str(name) not in self.written.get(str(section), [name]):
            return f"That would break {section} {name}, which is defined in the app: {mistake}"
        if section == "models" and name in self.sql_files and (rest[0] == "sql" or len(found) < 2):
            # A place in SQL ends with its line.
            return f"{self.sql_files[name]}:{rest[1] if rest[0] == 'sql' and rest[1] else 1}: {mistake}"
        path = ".".join(map(str, found))
        return f"{document.name}:{line}: {f'{path}: ' if path else ''}{mistake}"
