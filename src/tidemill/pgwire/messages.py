"""The protocol's messages as bytes, and the socket that carries them."""

import socket
import ssl
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from tidemill.core.errors import TidemillError

MAX_MESSAGE = 4_000_000
# Before a client has signed in.
MAX_GREETING = 10_000
# For a client that has stopped reading, or stopped in the middle of a message.
PATIENCE = 600.0
FLUSH_AT = 65_536


class Refused(TidemillError):
    """With its SQLSTATE."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Fatal(Refused):
    """It ends the connection."""


def malformed(what: str) -> Fatal:
    return Fatal("08P01", f"This is not the PostgreSQL protocol: {what}.")


class Body:
    """Reads a message's fields in turn."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self._data) - self._at:
            raise malformed("a message ends too soon")
        self._at += size
        return self._data[self._at - size : self._at]

    def short(self) -> int:
        return int.from_bytes(self.take(2))

    def long(self) -> int:
        return int.from_bytes(self.take(4), signed=True)

    def text(self) -> str:
        data = self.take(self._data.find(b"\0", self._at) - self._at)
        self._at += 1
        return decoded(data)

    def value(self) -> bytes | None:
        return None if (size := self.long()) == -1 else self.take(size)

    def several[T](self, read: Callable[[], T]) -> list[T]:
        return [read() for _ in range(self.short())]

    def end(self) -> None:
        if self._at != len(self._data):
            raise malformed("a message is too long for its fields")


def decoded(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise Refused("22021", "The text is not UTF-8. Set the client's encoding to UTF8.") from None


class Query(NamedTuple):
    sql: str


class Parse(NamedTuple):
    name: str
    sql: str
    types: list[int]


class Bind(NamedTuple):
    portal: str
    statement: str
    formats: list[int]
    values: list[bytes | None]
    result_formats: list[int]


class Describe(NamedTuple):
    what: bytes
    name: str


class Close(NamedTuple):
    what: bytes
    name: str


class Execute(NamedTuple):
    portal: str
    limit: int


Request = Query | Parse | Bind | Describe | Close | Execute
READERS: dict[bytes, Callable[[Body], Request]] = {
    b"Q": lambda b: Query(b.text()),
    b"P": lambda b: Parse(b.text(), b.text(), b.several(b.long)),
    b"B": lambda b: Bind(b.text(), b.text(), b.several(b.short), b.several(b.value), b.several(b.short)),
    b"D": lambda b: Describe(b.take(1), b.text()),
    b"C": lambda b: Close(b.take(1), b.text()),
    b"E": lambda b: Execute(b.text(), b.long()),
}


def parse(kind: bytes, data: bytes) -> Request:
    if kind not in READERS:
        raise malformed(f"no message here is of type {kind.hex()}")
    request = READERS[kind](body := Body(data))
    body.end()
    return request


def string(text: str) -> bytes:
    return text.replace("\0", "").encode(errors="replace") + b"\0"


def report(severity: str, code: str, text: str) -> bytes:
    """The body of an error or a notice."""
    fields = {"S": severity, "V": severity, "C": code, "M": text}
    if "cached plan must not change" in text:  # drivers know this error by where PostgreSQL raises it
        fields["R"] = "RevalidateCachedQuery"
    return b"".join(string(key + value) for key, value in fields.items()) + b"\0"


class Channel:
    """It never reads ahead, so nothing sent before TLS began can pass for having come through it."""

    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        # Until the client has signed in.
        self.deadline: float | None = None
        self._out = bytearray()

    def kind(self, seconds: float | None) -> bytes | None:
        """The next message's type, or None if none begins in that time."""
        self.socket.settimeout(seconds)
        try:
            return self.socket.recv(1) or b"X"
        except TimeoutError:
            return None

    def body(self, most: int) -> bytes:
        size = int.from_bytes(self.exactly(4)) - 4
        if size > most:
            raise Fatal("54000", f"A message is over {most:,} bytes. Send less at a time.")
        if size < 0:
            raise malformed("a message has no length")
        return self.exactly(size)

    def exactly(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            self.socket.settimeout(max(self.deadline - time.monotonic(), 0.001) if self.deadline else PATIENCE)
            if not (piece := self.socket.recv(min(size - len(data), FLUSH_AT))):
                raise EOFError
            data += piece
        return bytes(data)

    def send(self, kind: bytes, *parts: bytes) -> None:
        body = b"".join(parts)
        self.write(kind + struct.pack("!i", len(body) + 4) + body)

    def write(self, data: bytes | memoryview) -> None:
        self._out += data
        if len(self._out) >= FLUSH_AT:
            self.flush()

    def flush(self) -> None:
        out, self._out = self._out, bytearray()
        self.socket.sendall(out)

    def close(self) -> None:
        if isinstance(self.socket, ssl.SSLSocket):
            with suppress(OSError, ValueError):  # says goodbye, and does not wait for the answer
                self.socket.setblocking(False)
                self.socket.unwrap()
        self.socket.close()
