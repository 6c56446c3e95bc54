"""From a stored file to plain ones on this machine: unpacked, and each of a known format."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from tidemill.connectors.files.folder import path_matches
from tidemill.connectors.scratch import scratch_file
from tidemill.core.errors import TidemillError
from tidemill.spec.connections.files import FORMATS, FileTable, Format, data_stem, inside, is_hidden

BLOCK = 1 << 20
# A packed file may grow to the larger of these.
FREE_SIZE, MAX_RATIO = 256 << 20, 300


class Plain(NamedTuple):
    name: str
    path: Path
    format: Format
    # Only these bytes hold rows that are wanted.
    start: int = 0
    end: int | None = None


def unpack(name: str, path: Path, table: FileTable, scratch: Path) -> Iterator[Plain]:
    try:
        if _head(path).startswith(b"\x1f\x8b"):
            with gzip.open(path) as packed:
                path = _copy(packed, scratch, _room(path))
        if not _head(path).startswith(b"PK\x03\x04"):
            yield Plain(name, path, _format(name, path, table))
            return
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _room(path):
                raise _too_large()
            if "[Content_Types].xml" in archive.namelist():
                yield Plain(name, path, "xlsx")
                return
            for member in _members(archive.namelist(), table.member):
                with archive.open(member) as packed:
                    copy = _copy(packed, scratch, _room(path))
                if _head(copy).startswith((b"PK\x03\x04", b"\x1f\x8b")) and _format(member, copy, table) != "xlsx":
                    raise TidemillError(f"Its member {member} is packed again. Unpack it first.")
                yield Plain(f"{name}/{member}", copy, _format(member, copy, table))
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
        raise TidemillError(
            f"It cannot be unpacked ({error}). Check that it is complete and has no password."
        ) from None


def _members(names: list[str], glob: str | None) -> list[str]:
    files = [name for name in names if not name.endswith("/") and not any(map(is_hidden, name.split("/")))]
    if glob:
        chosen = [name for name in files if path_matches(tuple(name.split("/")), ("**", *inside(glob)))]
    else:
        chosen = files if len(files) == 1 else [name for name in files if data_stem(name)]
    if not chosen:
        raise TidemillError(f"It holds no such data file. Set 'member' to one of: {', '.join(files[:20]) or 'none'}.")
    return sorted(chosen)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


def _format(name: str, path: Path, table: FileTable) -> Format:
    head = _head(path)
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise TidemillError("It is an old .xls workbook, or has a password. Save it as .xlsx without one.")
    named = table.format or FORMATS.get(PurePosixPath(name.lower().removesuffix(".gz")).suffix)
    return named or ("parquet" if head.startswith(b"PAR1") else "json" if re.match(rb"\s*[\[{]", head) else "csv")


def _room(path: Path) -> int:
    return max(FREE_SIZE, MAX_RATIO * path.stat().st_size)


def _too_large() -> TidemillError:
    return TidemillError(f"It unpacks to over {MAX_RATIO} times its size. If that is right, unpack it first.")


def _copy(packed: IO[bytes] | gzip.GzipFile, scratch: Path, room: int) -> Path:
    with (path := scratch_file(scratch)).open("wb") as copy:
        while block := packed.read(BLOCK):
            copy.write(block)
            if copy.tell() > room:
                raise _too_large()
    return path
