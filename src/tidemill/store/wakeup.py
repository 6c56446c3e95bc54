"""Tells the scheduler that a request is waiting. A lost wake-up only delays it until the next poll."""

import socket
import threading
from contextlib import suppress
from pathlib import Path

from tidemill.home import Home

# Set except while a scheduler in this process is in a round.
between_rounds = threading.Event()
between_rounds.set()


def give_way() -> None:
    """For long work in Python, which would otherwise make each of the scheduler's system calls wait its turn."""
    if not between_rounds.is_set():
        between_rounds.wait(0.1)


def wake(home: Home) -> None:
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as bell:
        bell.sendto(b"!", socket.MSG_DONTWAIT, home.socket("scheduler"))


def listen(home: Home) -> socket.socket:
    """For the holder of the lease."""
    path = home.socket("scheduler")
    Path(path).unlink(missing_ok=True)
    bell = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    bell.bind(path)
    bell.setblocking(False)
    return bell
