"""A pool's lines to the processes that fork its workers."""

import os
import secrets
import selectors
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from tidemill.engine.messages import BRANCH, FORK, NOTE
from tidemill.engine.processes import kill_marked
from tidemill.home import WORKER_MARK, Home

PRIVATE = ("TIDEMILL_SECRET_KEY", "TIDEMILL_DATABASE_URL", "TIDEMILL_BROKER_URL")
# Seconds for a nursery to leave by itself.
PATIENCE = 2


class Nurseries:
    """The first is small, and stays. The second has loaded what steps need for data, and is there while they are."""

    def __init__(
        self, home: Home, selector: selectors.BaseSelector, mark: str, on_exit: Callable[[int, int], None]
    ) -> None:
        """`on_exit` is called with a worker's number and its exit code."""
        self._home, self._selector, self._on_exit = home, selector, on_exit
        self._mark = f"{mark}{secrets.token_hex(4)}:"
        self._process: subprocess.Popen[bytes] | None = None
        # By whether it is the one for data.
        self._lines: dict[bool, socket.socket] = {}
        self._workers: dict[int, bool] = {}

    def fork(self, number: int, for_data: bool, *descriptors: int) -> None:
        if not self._process:
            with self._connect(False) as theirs:
                self._process = self._start(theirs)
        if for_data not in self._lines:
            with self._connect(True) as theirs:
                self._send(False, BRANCH, -number, theirs.fileno())
        self._workers[number] = for_data
        self.tell(FORK, number, *descriptors)

    def tell(self, verb: bytes, number: int, *descriptors: int) -> None:
        if number in self._workers:
            self._send(self._workers[number], verb, number, *descriptors)

    def tidy(self) -> None:
        if not any(self._workers.values()):
            self._hang_up(True)

    def close(self) -> None:
        """Ends every process."""
        if line := self._lines.get(True):
            with suppress(OSError):  # it goes first, and sees its own workers out
                line.shutdown(socket.SHUT_WR)
                line.settimeout(PATIENCE)
                while line.recv(1024):
                    pass
        for for_data in list(self._lines):
            self._hang_up(for_data)
        if process := self._process:
            self._process = None
            with suppress(subprocess.TimeoutExpired):
                process.wait(PATIENCE)
            if process.returncode != 0:
                kill_marked(lambda mark: mark.startswith(self._mark))
                process.wait()
        lost, self._workers = self._workers, {}
        for number in lost:
            self._on_exit(number, -signal.SIGKILL)

    def _start(self, line: socket.socket) -> subprocess.Popen[bytes]:
        environment = {name: value for name, value in os.environ.items() if name not in PRIVATE}
        return subprocess.Popen(
            # -P: a csv.py in the project must not stand in for the library's.
            [sys.executable, "-P", "-m", "tidemill.engine.nursery", str(line.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            cwd=self._home.project,
            env=environment | {WORKER_MARK: self._mark, "PYTHONUNBUFFERED": "1"},
            pass_fds=[line.fileno()],
            start_new_session=True,  # Ctrl-C is for the scheduler, which then stops things in order
        )

    def _connect(self, for_data: bool) -> socket.socket:
        """Returns the nursery's end."""
        ours, theirs = socket.socketpair()
        self._lines[for_data] = ours
        self._selector.register(ours, selectors.EVENT_READ, lambda: self._hear(ours))
        return theirs

    def _hang_up(self, for_data: bool) -> None:
        if line := self._lines.pop(for_data, None):
            self._selector.unregister(line)
            line.close()

    def _send(self, for_data: bool, verb: bytes, number: int, *descriptors: int) -> None:
        if line := self._lines.get(for_data):
            with suppress(OSError):  # its death is noticed where it is read
                socket.send_fds(line, [NOTE.pack(verb, number, 0)], descriptors)

    def _hear(self, line: socket.socket) -> None:
        if line not in self._lines.values():  # it was closed earlier in the same wait
            return
        try:
            note = line.recv(NOTE.size, socket.MSG_WAITALL)
        except OSError:
            note = b""
        if len(note) < NOTE.size:
            self.close()
            return
        _, number, code = NOTE.unpack(note)
        if self._workers.pop(number, None) is not None:
            self._on_exit(number, code)
