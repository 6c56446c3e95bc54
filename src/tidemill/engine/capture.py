"""Sends all that a worker's step prints or logs to the attempt's log."""

import faulthandler
import io
import logging
import os
import sys
import threading
from contextlib import suppress
from typing import Any

from tidemill.steps.log import Lines, Log

LEVELS = {"WARNING": "WARN", "CRITICAL": "ERROR"}
# Seconds for which slow shared storage may hold up a step's result.
LOG_PATIENCE = 5


class Capture(logging.Handler):
    """Child processes and C code write to a pipe. Python writes straight through, so a crash loses nothing."""

    def __init__(self, pipe: int) -> None:
        super().__init__()
        self.pipe = pipe
        self._guard = threading.RLock()
        self._log: Log | None = None
        self._lines: dict[str, Lines] = {}
        self._streams = [self._stream(1), self._stream(2)]
        os.set_blocking(pipe, False)
        faulthandler.enable(2)

    def begin(self, log: Log) -> None:
        self._log = log
        if any(stream.closed for stream in self._streams):
            self._streams = [self._stream(1), self._stream(2)]
        sys.stdout, sys.stderr = self._streams
        logging.root.handlers = [self]

    def end(self) -> None:
        with self._guard:
            self.drain()
            for lines in self._lines.values():
                lines.flush()
            if self._log:
                self._log.close(LOG_PATIENCE)
            self._log, self._lines = None, {}

    def drain(self) -> None:
        with self._guard, suppress(BlockingIOError):
            self.feed("OUT", os.read(self.pipe, 1 << 20))

    def feed(self, level: str, data: bytes) -> None:
        with self._guard:
            if log := self._log:
                if level not in self._lines:
                    self._lines[level] = Lines(lambda text: log.write(level, text), log.mask)
                self._lines[level].feed(data)

    def write(self, level: str, text: str) -> None:
        with self._guard:
            self.drain()
            if self._log:
                self._log.write(level, text)

    def emit(self, record: logging.LogRecord) -> None:
        self.write(LEVELS.get(record.levelname, record.levelname), self.format(record))

    def _stream(self, descriptor: int) -> io.TextIOWrapper:
        return io.TextIOWrapper(_Through(self, descriptor), "utf-8", "backslashreplace", write_through=True)


class _Through(io.RawIOBase):
    name = "<log>"

    def __init__(self, capture: Capture, descriptor: int) -> None:
        self._capture, self._descriptor, self._pid = capture, descriptor, os.getpid()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: Any) -> int:
        if os.getpid() != self._pid:  # a fork, in which the lock may be held for ever
            return os.write(self._descriptor, data)
        self._capture.drain()
        self._capture.feed("OUT" if self._descriptor == 1 else "ERR", bytes(data))
        return len(data)
