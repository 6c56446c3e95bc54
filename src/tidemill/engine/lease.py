"""Who leads. On one machine it is whoever holds a `flock`, which the system frees the moment its holder dies."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from tidemill.core.errors import Conflict
from tidemill.home import Home
from tidemill.presence import find_server


class Lease:
    def __init__(self, home: Home) -> None:
        self._path = home.state / "leader.lock"
        self._file: IO[str] | None = None

    def acquire(self) -> bool:
        file = self._path.open("a")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return False
        self._file = file
        return True

    def release(self) -> None:
        if self._file:
            self._file.close()
            self._file = None


@contextmanager
def alone(home: Home, to: str) -> Iterator[None]:
    """For work that nothing may run beside."""
    lease = Lease(home)
    if find_server(home) or not lease.acquire():
        raise Conflict(f"Tidemill is running for this project. Stop it to {to}.")
    try:
        yield
    finally:
        lease.release()
