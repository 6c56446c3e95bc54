"""Tells the scheduler, or the remote workers, that something is waiting. A lost wake-up only costs a poll's delay."""

import socket
import threading
from contextlib import suppress
from pathlib import Path
from typing import Literal, Protocol

from django.db import DatabaseError, connection

from tidemill.home import Home
from tidemill.store.database import is_shared

Channel = Literal["scheduler", "workers"]

# Set except while a scheduler in this process is in a round.
between_rounds = threading.Event()
between_rounds.set()
leading_here = threading.Event()
LONGEST_WAY = 0.1


class Activity:
    """Counts what has happened in this process that a duty may care about, so that an idle one need ask nothing."""

    count = 0

    @classmethod
    def note(cls) -> None:
        cls.count += 1


def give_way() -> None:
    """For long work in Python, which would otherwise make each of the scheduler's system calls wait its turn."""
    if not between_rounds.is_set():
        between_rounds.wait(LONGEST_WAY)


def wake(home: Home, channel: Channel = "scheduler", *, and_wait: bool = False) -> None:
    """Outside any transaction. With `and_wait`, a scheduler in this process has its round before the caller goes on."""
    if first := and_wait and leading_here.is_set():
        between_rounds.clear()
    if is_shared():
        with suppress(DatabaseError), connection.cursor() as cursor:
            cursor.execute(f"NOTIFY tidemill_{channel}")
    else:
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as bell:
            bell.sendto(b"!", socket.MSG_DONTWAIT, home.socket(channel))
    if first and not between_rounds.wait(LONGEST_WAY):
        between_rounds.set()  # in case that scheduler has just gone


class Bell(Protocol):
    def fileno(self) -> int: ...

    def answer(self) -> None:
        """Once it is readable."""

    def close(self) -> None: ...


def listen(home: Home, channel: Channel = "scheduler") -> Bell:
    return _Notifications(channel) if is_shared() else _Datagrams(home.socket(channel))


class _Datagrams(socket.socket):
    """For the holder of the lease only."""

    def __init__(self, path: str) -> None:
        super().__init__(socket.AF_UNIX, socket.SOCK_DGRAM)
        Path(path).unlink(missing_ok=True)
        self.bind(path)
        self.setblocking(False)

    def answer(self) -> None:
        with suppress(BlockingIOError):
            while self.recv(16):
                pass


class _Notifications:
    def __init__(self, channel: Channel) -> None:
        self._session = connection.copy()
        with self._session.cursor() as cursor:
            cursor.execute(f"LISTEN tidemill_{channel}")
        # A broken session no longer tells it.
        self._descriptor: int = self._session.connection.fileno()

    def fileno(self) -> int:
        return self._descriptor

    def answer(self) -> None:
        with self._session.wrap_database_errors:
            for _ in self._session.connection.notifies(timeout=0):
                pass

    def close(self) -> None:
        self._session.close()
