"""What passes between the server and its clients: a MessagePack header, then Arrow IPC or nothing."""

import socket
import struct
from typing import Any

import msgspec

LENGTHS = struct.Struct("!QQ")
Message = dict[str, Any]


class Wire:
    """Raises `EOFError` or `OSError` once the other side has gone."""

    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected

    def send(self, message: Message, body: Any = b"") -> None:
        header = msgspec.msgpack.encode(message)
        self.socket.sendall(LENGTHS.pack(len(header), len(body)) + header)
        if len(body):
            self.socket.sendall(body)

    def receive(self) -> tuple[Message, bytearray]:
        header, body = LENGTHS.unpack(self._exactly(LENGTHS.size))
        return msgspec.msgpack.decode(self._exactly(header)), self._exactly(body)

    def close(self) -> None:
        self.socket.close()

    def _exactly(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            if not (count := self.socket.recv_into(rest)):
                raise EOFError
            rest = rest[count:]
        return data
