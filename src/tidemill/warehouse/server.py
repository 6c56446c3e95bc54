"""The process that owns a workspace's DuckDB file: a thread for each client, and one that watches them."""

import os
import secrets
import select
import signal
import socket
import sys
import time
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import duckdb

from tidemill.home import Home
from tidemill.warehouse.database import Database
from tidemill.warehouse.launch import Address
from tidemill.warehouse.session import Session
from tidemill.warehouse.wire import Wire

IDLE = 10.0
# How long `stop` waits for clients that are just going.
GRACE = 1.0
TICK, IDLE_TICK = 0.02, 0.25


class Server:
    def __init__(self, address: Address, lock: int, listener: socket.socket) -> None:
        self._address, self._lock, self._listener = address, lock, listener
        self._poll = select.poll()
        self._poll.register(listener, select.POLLIN)
        self._clients: dict[int, tuple[Wire, Future[None]]] = {}
        # A thread is used again, because DuckDB's first statements in a new one are slow. No client waits for one.
        self._threads = ThreadPoolExecutor(sys.maxsize)
        self._sessions: dict[int, Session] = {}
        self._stoppers: set[int] = set()
        self._database: Database | None = None
        self._failure = ""
        self._leave_at = time.monotonic() + IDLE
        self._ended = False
        try:
            self._database = Database(address)
        except (duckdb.Error, OSError) as error:
            self._failure = f"The warehouse {address.database} cannot be opened: {error}"

    def serve(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_ended", True))
        while not self._ended and not (self._database and self._database.broken):
            events = self._poll.poll(1000 * (TICK if self._clients else IDLE_TICK))
            if not self._owns_folder():
                return
            for descriptor, _ in events:
                if descriptor == self._listener.fileno():
                    self._accept()
                else:
                    self._poll.unregister(descriptor)
                    if session := self._sessions.get(descriptor):
                        session.gone = True
            self._tend()
            if self._clients.keys() <= self._stoppers and (self._stoppers or time.monotonic() > self._leave_at):
                break
        Path(self._address.socket).unlink(missing_ok=True)
        self._listener.close()
        if self._database and self._database.broken:
            time.sleep(IDLE_TICK)  # for the client to be told why
            return
        # With work in hand, leave as in a crash: all that is committed is in the log.
        if self._database and not self._sessions:
            self._database.close()

    def _owns_folder(self) -> bool:
        try:
            return os.path.samestat(self._address.lock.stat(), os.fstat(self._lock))
        except OSError:
            return False

    def _accept(self) -> None:
        wire = Wire(self._listener.accept()[0])
        self._poll.register(wire.socket, select.POLLHUP)
        self._clients[wire.socket.fileno()] = wire, self._threads.submit(self._attend, wire)

    def _tend(self) -> None:
        for descriptor, (wire, attended) in list(self._clients.items()):
            if attended.done():
                if error := attended.exception():
                    traceback.print_exception(error)
                with suppress(KeyError):
                    self._poll.unregister(descriptor)
                del self._clients[descriptor]
                wire.close()
                self._leave_at = time.monotonic() + (0 if self._failure else IDLE)
            elif session := self._sessions.get(descriptor):
                session.enforce()

    def _attend(self, wire: Wire) -> None:
        descriptor = wire.socket.fileno()
        with suppress(EOFError, ConnectionError):
            hello, _ = wire.receive()
            if hello["op"] == "stop":
                self._stoppers.add(descriptor)
                time.sleep(GRACE)
                self._stoppers.remove(descriptor)
                wire.send({})
            elif hello["op"] == "interrupt":
                for session in list(self._sessions.values()):
                    if session.id == hello["session"]:
                        session.interrupt()
                wire.send({})
            elif self._database is None:
                wire.send({"error": self._failure})
            else:
                session = self._sessions[descriptor] = Session(self._database, secrets.token_hex(12), hello["timezone"])
                try:
                    wire.send({"session": session.id})
                    session.serve(wire)
                finally:
                    session.close()
                    del self._sessions[descriptor]


def main(project: str, workspace: str, lock: str, listener: str) -> None:
    try:
        Server(Address(Home(Path(project)), int(workspace)), int(lock), socket.socket(fileno=int(listener))).serve()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)  # without waiting for the threads of clients


if __name__ == "__main__":
    main(*sys.argv[1:])
