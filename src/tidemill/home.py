"""Where a project keeps its state."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from tidemill.core.errors import TidemillError

# Marks every process that a step starts, so that it can be found and ended with the step.
WORKER_MARK = "TIDEMILL_WORKER_MARK"


def in_development() -> bool:
    """Then this is a clone: no slot fires, and nobody is sent anything."""
    return os.environ.get("TIDEMILL_DEV", "").lower() not in ("", "0", "false", "no")


@dataclass(frozen=True)
class Home:
    project: Path

    @property
    def state(self) -> Path:
        return self.project / ".tidemill"

    @property
    def database(self) -> Path:
        return self.state / "state.db"

    @property
    def moved(self) -> Path:
        """What is left of `database` once the state has moved to PostgreSQL."""
        return self.state / "state-before-move.db"

    @property
    def edition(self) -> Path:
        """In a cluster, which applied edition of the files this host last had too."""
        return self.state / "edition"

    @property
    def key(self) -> Path:
        return self.state / "secret.key"

    @property
    def outbox(self) -> Path:
        """Takes the deliveries and alerts in development."""
        return self.state / "outbox"

    def create(self) -> None:
        self.state.mkdir(mode=0o700, exist_ok=True)
        ignore = self.state / ".gitignore"
        if not ignore.exists():
            ignore.write_text("*\n")

    def warehouse(self, workspace: int) -> Path:
        return self.state / "warehouses" / str(workspace) / "warehouse.duckdb"

    def uploads(self, workspace: int) -> Path:
        return self.state / "uploads" / str(workspace)

    def job(self, job: int) -> Path:
        """All that a job keeps on disk: its index, and a folder for each run."""
        return self.state / "jobs" / str(job)

    def run(self, job: int, run: int) -> Path:
        """A run's logs, extracts and reports."""
        return self.job(job) / "runs" / str(run)

    def log(self, job: int, run: int, position: int, attempt: int) -> Path:
        return self.run(job, run) / f"{position}.{attempt}.log"

    def socket(self, name: str) -> str:
        """A socket's path may hold only about 100 bytes, so a deep project's go to a private folder."""
        path = self.state / f"{name}.sock"
        if len(os.fsencode(path)) <= 100:
            return str(path)
        # Not $TMPDIR: every process must find the same place, whatever its environment.
        folder = Path(f"/tmp/tidemill-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if found.st_uid != os.getuid() or found.st_mode & 0o077:
            raise TidemillError(f"{folder} is not private to this user. Remove it and try again.")
        return str(folder / f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:24]}.sock")


def flush(path: Path) -> None:
    """Makes a file's content, or a folder's list of names, outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
