"""What a statement gives back, sent a few rows at a time."""

import struct
from collections.abc import Callable, Iterator

import pyarrow as pa

from tidemill.pgwire.messages import Channel, Refused, string
from tidemill.pgwire.rows import data_rows
from tidemill.pgwire.types import Column, column_of

# Encoded at once, so that wide rows take no more memory than narrow ones.
PIECE_BYTES = 4_000_000


class Answer:
    def __init__(self, tag: str = "SELECT {}", rows: pa.RecordBatchReader | None = None) -> None:
        """`{}` in the tag stands for the number of rows sent."""
        self.tag = tag
        self.columns = None if rows is None else [column_of(field) for field in rows.schema]
        self._batches: Iterator[pa.RecordBatch] = iter(() if rows is None else rows)
        self._rest: pa.RecordBatch | None = None
        # The cursor that it is a part of.
        self._whole: Answer | None = None
        self._failed = False

    def send(self, channel: Channel, formats: list[int], limit: int | None, check: Callable[[], None]) -> int:
        """Returns how many rows it sent. `check` raises if it must stop."""
        sent, columns, whole = 0, self.columns or [], self._whole or self
        if whole._failed:  # going on would skip rows, or look like their end
            raise Refused("55000", "This cursor has failed or was cancelled. Close it, and run its query again.")
        whole._failed = True
        for piece in self._pieces(limit):
            check()
            channel.write(data_rows(piece, columns, each_binary(formats, len(columns))))
            sent += piece.num_rows
        whole._failed = False
        return sent

    def part(self, count: int | None) -> Answer:
        """The next rows, for FETCH."""
        part = Answer("FETCH {}")
        part.columns, part._batches, part._whole = self.columns, self._pieces(count), self
        return part

    def hold_to(self, promised: list[Column] | None) -> None:
        """A client that was told the types beforehand would misread any others."""
        if promised and self.columns and [c.oid for c in promised] != [c.oid for c in self.columns]:
            # These are PostgreSQL's words, on which drivers prepare the statement again.
            raise Refused("0A000", "cached plan must not change result type")

    def _pieces(self, limit: int | None) -> Iterator[pa.RecordBatch]:
        while limit != 0 and (batch := self._next()) is not None:
            size = min(batch.num_rows, max(1, batch.num_rows * PIECE_BYTES // max(batch.nbytes, 1)))
            if limit is not None:
                size = min(size, limit)
                limit -= size
            self._rest = batch.slice(size)
            yield batch.slice(0, size)

    def _next(self) -> pa.RecordBatch | None:
        if self._rest is not None and self._rest.num_rows:
            return self._rest
        self._rest = None
        return next((batch for batch in self._batches if batch.num_rows), None)


def each_binary(formats: list[int], count: int) -> list[bool]:
    """No format means text, and one stands for all."""
    if len(formats) not in (0, 1, count) or not set(formats) <= {0, 1}:
        raise Refused("08P01", f"The formats do not fit the {count} values.")
    return [bool(each) for each in formats] if len(formats) > 1 else [formats == [1]] * count


def describe(channel: Channel, columns: list[Column] | None, formats: list[int]) -> None:
    if columns is None:
        return channel.send(b"n")
    fields = (
        string(c.name) + struct.pack("!ihihih", 0, 0, c.oid, -1 if c.is_array else c.type.size, c.modifier, binary)
        for c, binary in zip(columns, each_binary(formats, len(columns)), strict=True)
    )
    return channel.send(b"T", struct.pack("!H", len(columns)), *fields)
