"""Who leads. A lease only says who may try: each term takes a new token, and writes nothing once there is a newer."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Protocol

from tidemill.core.errors import Conflict, TidemillError
from tidemill.home import Home
from tidemill.presence import find_server


class Deposed(TidemillError):
    def __init__(self) -> None:
        super().__init__("Another scheduler has taken over this project.")


class Lease(Protocol):
    # How often to try for it.
    poll: float

    def acquire(self) -> bool: ...

    def confirm(self) -> None:
        """Inside the transaction that takes a token. Raises `Deposed` if the lease has passed on."""

    def release(self) -> None: ...


class FileLease:
    """On one machine it is a `flock`, which the system frees the moment its holder dies."""

    poll = 0.05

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

    def confirm(self) -> None:
        pass

    def release(self) -> None:
        if self._file:
            self._file.close()
            self._file = None


@contextmanager
def alone(home: Home, to: str) -> Iterator[None]:
    """For work that nothing may run beside."""
    lease = FileLease(home)
    if find_server(home) or not lease.acquire():
        raise Conflict(f"Tidemill is running for this project. Stop it to {to}.")
    try:
        yield
    finally:
        lease.release()
