"""Starts, finds and stops a workspace's DuckDB server. It loads neither Arrow nor DuckDB.

Whoever holds the `flock` beside the database owns the database and the socket. A client that finds nobody
listening takes the lock, binds the socket and hands both to a new server, so clients queue while it starts and
two servers can never open one file. A server that leaves stops listening first and holds the lock to its end.
"""

import fcntl
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tidemill.core.errors import TidemillError
from tidemill.home import WORKER_MARK, Home
from tidemill.warehouse.wire import Message, Wire

# A server that is leaving may first have to write out a large log.
PATIENCE = 120
MAX_STARTS = 3


@dataclass(frozen=True)
class Address:
    home: Home
    workspace: int

    @cached_property
    def database(self) -> Path:
        return self.home.warehouse(self.workspace)

    @cached_property
    def lock(self) -> Path:
        return self.database.with_name("server.lock")

    @cached_property
    def log(self) -> Path:
        return self.database.with_name("server.log")

    @cached_property
    def scratch(self) -> Path:
        """Where DuckDB spills, and where data waits to be loaded."""
        return self.database.with_name("scratch")

    @cached_property
    def socket(self) -> str:
        return self.home.socket(f"warehouse-{self.workspace}")

    def dial(self) -> Wire | None:
        client = socket.socket(socket.AF_UNIX)
        try:
            client.connect(self.socket)
        except FileNotFoundError, ConnectionError:
            client.close()
            return None
        return Wire(client)


def connect(address: Address, hello: Message) -> tuple[Wire, Message]:
    """A connection to the server, which is started if need be, and its answer to `hello`."""
    deadline, starts = time.monotonic() + PATIENCE, 0
    while time.monotonic() < deadline:
        if wire := address.dial():
            try:
                wire.send(hello)
                return wire, wire.receive()[0]
            except EOFError, OSError:  # it was just leaving
                wire.close()
        elif starts == MAX_STARTS:
            last = address.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise TidemillError(f"The warehouse does not start. See {address.log}. {last}")
        elif _start(address):
            starts += 1
        else:
            time.sleep(0.01)
    raise TidemillError(f"The warehouse does not answer. End the process that holds {address.lock}.")


def warm(home: Home, workspace_id: int) -> None:
    """Starts the server, or keeps it a while longer, without waiting for it."""
    address = Address(home, workspace_id)
    if wire := address.dial():
        wire.close()
    else:
        _start(address)


def stop(home: Home, workspace_id: int) -> None:
    """Ends the server now, unless it has a client."""
    address = Address(home, workspace_id)
    deadline = time.monotonic() + PATIENCE
    while address.lock.exists() and time.monotonic() < deadline:
        if wire := address.dial():
            with wire.socket, suppress(EOFError, OSError):
                wire.socket.settimeout(PATIENCE)
                wire.send({"op": "stop"})
                wire.receive()  # only a server that stays answers
                return
        with _locked(address) as lock:
            if lock is not None:
                return
        time.sleep(0.01)


@contextmanager
def _locked(address: Address) -> Iterator[int | None]:
    with address.lock.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield None
        else:
            yield file.fileno()


def _start(address: Address) -> bool:
    address.home.create()
    address.database.parent.mkdir(parents=True, exist_ok=True)
    with _locked(address) as lock:
        if lock is None:
            return False
        Path(address.socket).unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener, address.log.open("w") as log:
            listener.bind(address.socket)
            listener.listen(socket.SOMAXCONN)
            arguments = [address.home.project.absolute(), address.workspace, lock, listener.fileno()]
            server = [sys.executable, "-P", "-m", "tidemill.warehouse.server", *map(str, arguments)]
            # The shell leaves at once, so the server is nobody's child and is not killed with a worker.
            subprocess.run(
                ["/bin/sh", "-c", '"$@" &', "sh", *server],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env={name: value for name, value in os.environ.items() if name != WORKER_MARK},
                pass_fds=(lock, listener.fileno()),
                start_new_session=True,
                check=True,
            )
        return True
