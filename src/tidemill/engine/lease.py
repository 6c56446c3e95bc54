"""Who leads. On one machine it is whoever holds a `flock`, which the system frees the moment its holder dies."""

import fcntl
from typing import IO

from tidemill.home import Home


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
