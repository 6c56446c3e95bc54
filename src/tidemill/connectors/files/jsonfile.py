"""Reads the records of a JSON document, or of JSON Lines."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import msgspec

from tidemill.connectors.files.layout import MAX_ROW
from tidemill.connectors.reading.envelope import ITSELF, split
from tidemill.connectors.reading.records import decoder
from tidemill.core.errors import TidemillError

MAX_DOCUMENT = 512 << 20
PAGE_BYTES, PAGE_RECORDS = 1 << 20, 1000


def pages(path: Path, name: str, records: str | None, table: str, start: int, end: int) -> Iterator[list[Any]]:
    with path.open("rb") as file:
        first = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0
        file.seek(first)
        named = re.search(r"\.(jsonl|ndjson)(\.gz)?$", name.lower()) and not file.peek().lstrip().startswith(b"[")
        by_lines = _is_lines(file) or named
        file.seek(max(first, start) if by_lines else first)
        if by_lines:
            yield from _lines(file, end, records)
        elif end > MAX_DOCUMENT:
            raise TidemillError(f"A JSON document may have {MAX_DOCUMENT >> 20} MB. Save it as JSON Lines.")
        elif data := file.read().rstrip():
            yield from _document(data, records, table)


def _is_lines(file: IO[bytes]) -> bool:
    """Whether a whole value is followed by another line."""
    lines = (line for line in iter(lambda: file.readline(MAX_ROW), b"") if line.strip())
    try:
        msgspec.json.decode(next(lines, b""), type=msgspec.Raw)
    except msgspec.DecodeError:
        return False
    return next(lines, None) is not None


def _lines(file: IO[bytes], end: int, records: str | None) -> Iterator[list[Any]]:
    while (offset := file.tell()) < end and (data := file.read(min(PAGE_BYTES, end - offset))):
        data += (rest := file.readline(min(MAX_ROW, end - file.tell())))
        if len(rest) == MAX_ROW:
            raise TidemillError(f"It has a line of over {MAX_ROW >> 20} MB. Write each record on a line of its own.")
        try:
            if records in (None, ITSELF):
                yield msgspec.json.Decoder(msgspec.Raw).decode_lines(data)
            else:
                for line in filter(bytes.strip, data.splitlines()):
                    yield from _document(line, records, "")
        except msgspec.DecodeError, UnicodeError:
            file.seek(0)
            raise next(_faults(file), TidemillError("It is not valid JSON Lines.")) from None


def _faults(file: IO[bytes]) -> Iterator[TidemillError]:
    for number, line in enumerate(file, 1):
        try:
            decoder.decode_lines(line.removeprefix(codecs.BOM_UTF8))
        except (msgspec.DecodeError, UnicodeError) as error:
            yield _invalid(error, line, number)


def _document(data: bytes, records: str | None, table: str) -> Iterator[list[Any]]:
    try:
        items = split(data, records, table).records
    except (msgspec.DecodeError, UnicodeError) as error:
        raise _invalid(error, data, 1) from None
    for index in range(0, len(items), PAGE_RECORDS):
        yield items[index : index + PAGE_RECORDS]


def _invalid(error: Exception, data: bytes, first_line: int) -> TidemillError:
    place = re.search(r" \(byte (\d+)\)", str(error))
    line = first_line + data.rstrip().count(b"\n", 0, int(place[1]) if place else None)
    cause = str(error).replace(place[0] if place else "\0", "").removeprefix("JSON is malformed: ")
    return TidemillError(
        f"Line {line} is not valid JSON: {cause}. JSON has double quotes only, and no comments, NaN or trailing commas."
    )
