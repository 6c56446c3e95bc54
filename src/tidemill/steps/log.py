"""An attempt's log on disk. One that grows too long keeps its head and its tail."""

import codecs
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from tidemill.core.masking import Masker
from tidemill.storage import Storage

# A log is its head and, beyond that, the last two parts of this size: 8 to 12 MB in all.
PART_BYTES = 4_000_000
LONGEST_LINE = 64_000
GAP = "[Output is left out here: a log keeps its first 4 MB and at least its last 4 MB.]"


def parts_of(path: Path) -> tuple[Path, Path, Path]:
    return path, path.with_suffix(".older"), path.with_suffix(".newer")


def format_lines(at: datetime, level: str, text: str) -> str:
    start = f"{at:%Y-%m-%dT%H:%M:%S.%f}"[:-3] + f"Z {level} "
    return start + text.replace("\n", "\n" + start) + "\n"


def read_parts(storage: Storage, path: Path) -> dict[Path, bytes]:
    head, *tail = parts_of(path)
    found = {head: storage.read(head)}
    if len(found[head] or b"") >= PART_BYTES:
        found |= {part: storage.read(part) for part in tail}
    return {part: content for part, content in found.items() if content}


def read_log(storage: Storage, path: Path) -> str:
    """Each line is a UTC time, a level and the text. An attempt that said nothing has no file."""
    return b"".join(read_parts(storage, path).values()).decode(errors="replace")


class Log:
    def __init__(self, path: Callable[[], Path], mask: Masker) -> None:
        """`path` is asked for only if there is something to write."""
        self._path = path
        self.mask = mask
        self._file: BinaryIO | None = None
        self._lock = threading.RLock()

    def write(self, level: str, text: str) -> None:
        lines = format_lines(datetime.now(UTC), level, self.mask(text))
        # A full disk loses log lines; whether it fails the step is up to the step's own work.
        with self._lock, suppress(OSError):
            data = lines.encode(errors="backslashreplace")
            while data:
                if self._file is None or self._file.tell() >= PART_BYTES:
                    self._file = self._next_part()
                end = data.find(b"\n", PART_BYTES - self._file.tell()) + 1 or len(data)
                self._file.write(data[:end])
                data = data[end:]

    def close(self, patience: float = 1) -> None:
        """Waits at most that many seconds for its last lines to reach other hosts."""
        self._close_part()

    def _close_part(self) -> None:
        with self._lock:
            if self._file:
                self._file.close()
                self._file = None

    def _next_part(self) -> BinaryIO:
        self._close_part()
        head, older, newer = parts_of(self._path())
        head.parent.mkdir(parents=True, exist_ok=True)
        if not head.exists() or head.stat().st_size < PART_BYTES:
            return head.open("ab", buffering=0)
        if newer.exists() and newer.stat().st_size >= PART_BYTES:
            gap = f"{GAP}\n".encode() if older.exists() else b""
            older.write_bytes(gap + newer.read_bytes())
            newer.unlink()
        return newer.open("ab", buffering=0)


class Lines:
    """Turns a program's output, which arrives in any pieces, into whole lines."""

    def __init__(self, emit: Callable[[str], None], mask: Masker) -> None:
        self._emit = emit
        self._mask = mask
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._rest = ""

    def feed(self, data: bytes) -> None:
        text = self._rest + self._decoder.decode(data)
        # A progress bar's \r ends a line too; one at the very end may be half of \r\n.
        whole, newline, self._rest = re.sub(r"\r\n|\r(?!\Z)", "\n", text).rpartition("\n")
        if newline:
            self._emit(whole)
        if len(self._rest) > LONGEST_LINE:
            # Masked before the cut, and cut well before the end, so that no secret is split.
            masked = self._mask(self._rest)
            cut = max(len(masked) - LONGEST_LINE // 8, 0)
            self._emit(masked[:cut])
            self._rest = masked[cut:]

    def flush(self) -> None:
        if self._rest:
            self.feed(b"\n")
