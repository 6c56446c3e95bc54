"""Which files make up a project."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

PROJECT_FILE = "tidemill.yaml"
DOTENV = ".env"


def _visible(folder: Path, *patterns: str) -> list[Path]:
    # Editors and macOS leave hidden companions such as ._daily.sql.
    found = (path for pattern in patterns for path in folder.glob(pattern))
    return sorted(path for path in found if not path.name.startswith((".", "~")) and path.is_file())


def job_files(folder: Path) -> list[Path]:
    return _visible(folder, "jobs/*.yaml", "jobs/*.yml")


def model_files(folder: Path) -> list[Path]:
    return _visible(folder, "models/*/*.sql")


def stray_files(folder: Path, others: Iterable[str]) -> list[str]:
    """Those that look like a model or a job, but are not where or as one is looked for."""
    alike = _visible(folder, "models/**/*.[sS][qQ][lL]", "jobs/**/*.[yY][aA][mM][lL]", "jobs/**/*.[yY][mM][lL]")
    read = set(project_files(folder, list(others)))
    return [path.relative_to(folder).as_posix() for path in alike if path not in read]


def project_files(folder: Path, others: list[str]) -> list[Path]:
    """`others` are the files elsewhere that models name."""
    named = [folder / name for name in (PROJECT_FILE, DOTENV, *others)]
    return [path for path in named if path.is_file()] + job_files(folder) + model_files(folder)


def fingerprint(folder: Path, others: list[str]) -> str:
    """Changes whenever reading the project could give another result."""
    digest = hashlib.sha256()
    for path in project_files(folder, others):
        data = path.read_bytes()
        variables = re.findall(rb"\$\{(\w+)\}", data.replace(b"\0", b""))  # UTF-16 too
        values = [os.environb.get(name) for name in variables]
        digest.update(repr((os.path.relpath(path, folder), len(data), values)).encode() + data)
    return digest.hexdigest()
