"""Whether `tidemill up` is running for a project. It holds a lock on a file that says where and how."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import IO

from tidemill.core.errors import BadInput, Conflict
from tidemill.home import Home

DEFAULT_PORT = 8750
DEFAULT_WORKERS = 8


@dataclass(frozen=True)
class Presence:
    pid: int
    url: str
    watching: bool
    workers: int = DEFAULT_WORKERS


def worker_limit() -> int:
    text = os.environ.get("TIDEMILL_WORKERS") or str(DEFAULT_WORKERS)
    if not text.isdecimal() or not 1 <= int(text) <= 256:
        raise BadInput(f"TIDEMILL_WORKERS is '{text}'. Set it to a number from 1 to 256.")
    return int(text)


def _lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def find_server(home: Home) -> Presence | None:
    with (home.state / "up.lock").open("a+") as file:
        for _ in range(100):  # one that has just started may not have said where yet
            if _lock(file, fcntl.LOCK_SH):
                return None
            file.seek(0)
            if (text := file.read()).endswith("\n"):
                return Presence(**json.loads(text))
            time.sleep(0.02)
    return Presence(0, "", True)


@contextmanager
def claim(home: Home) -> Iterator[IO[str]]:
    with (home.state / "up.lock").open("a") as file:
        while not _lock(file, fcntl.LOCK_EX):  # a command that is only looking holds it for an instant
            if other := find_server(home):
                raise Conflict(
                    f"Tidemill is already running for this project, at {other.url} (process {other.pid}). "
                    "Use that one, or stop it first."
                )
        file.truncate(0)
        yield file


def announce(file: IO[str], url: str, watching: bool) -> None:
    print(json.dumps(asdict(Presence(os.getpid(), url, watching, worker_limit()))), file=file, flush=True)
