"""Keeps bytes on disk instead of in memory."""

import os
import threading
from collections.abc import Callable
from functools import partial
from typing import IO

import pyarrow as pa


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        """The file should have no name, so that nothing is left of it if the process is killed."""
        self._file = file
        self._lock = threading.Lock()

    def keep(self, data: bytes | pa.Buffer) -> Callable[[], bytes]:
        """Returns the function that gives them back."""
        with self._lock:
            start = self._file.tell()
            self._file.write(data)
            self._file.flush()
        return partial(os.pread, self._file.fileno(), len(data), start)
