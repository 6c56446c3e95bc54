"""What the scheduler and its local workers say to each other."""

import socket
import struct
import threading
from datetime import datetime

import msgspec

from tidemill.connectors.workspace import Workspace
from tidemill.core.records import Outcome
from tidemill.steps.order import Extract, WorkOrder

LENGTH = struct.Struct("!I")
# With the nursery: a verb, a worker's number, and for EXITED its exit code.
NOTE = struct.Struct("!cii")
FORK, BRANCH, STOP, KILL, EXITED = b"f", b"b", b"s", b"k", b"x"


class Enter(msgspec.Struct, tag=True):
    """The orders that follow are for this workspace."""

    workspace: Workspace


class Warm(msgspec.Struct, tag=True):
    """Load the code for these kinds of step. With none, get ready for a Python step."""

    kinds: list[str]


class Started(msgspec.Struct, tag=True):
    at: datetime


class Progress(msgspec.Struct, tag=True):
    text: str
    rows: int | None
    fraction: float | None


class Done(msgspec.Struct, tag=True):
    outcome: Outcome
    extracts: list[Extract] = []
    # False if the step may have left something behind in its worker.
    reusable: bool = False


ToWorker = Enter | Warm | WorkOrder
Event = Started | Progress | Done
ORDERS: msgspec.json.Decoder[ToWorker] = msgspec.json.Decoder(ToWorker)
EVENTS: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


class Channel[T]:
    def __init__(self, stream: socket.socket, decoder: msgspec.json.Decoder[T]) -> None:
        self.socket = stream
        self._decoder = decoder
        self._buffer = bytearray()
        self._sending = threading.Lock()

    def send(self, message: msgspec.Struct) -> None:
        body = msgspec.json.encode(message)
        with self._sending:
            self.socket.sendall(LENGTH.pack(len(body)) + body)

    def receive(self, flags: int = 0) -> list[T]:
        """The messages that one read completes, so that a half-sent one never blocks the reader."""
        if not (data := self.socket.recv(1 << 16, flags)):
            raise EOFError
        buffer, messages = self._buffer, []
        buffer += data
        while len(buffer) >= LENGTH.size and len(buffer) >= (end := LENGTH.size + LENGTH.unpack_from(buffer)[0]):
            messages.append(self._decoder.decode(buffer[LENGTH.size : end]))
            del buffer[:end]
        return messages
