"""An attempt's log that other hosts can read while it grows. An outage of the storage costs only lines."""

import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from tidemill.core.errors import TidemillError
from tidemill.core.masking import Masker
from tidemill.steps.log import Log, parts_of, read_parts
from tidemill.storage import Storage

PUBLISH_EVERY = 1.0


class SharedLog(Log):
    def __init__(self, storage: Storage, path: Path, mask: Masker, *, resumed: bool) -> None:
        """An attempt that has waited is `resumed`: its log may have been begun on another host."""
        super().__init__(lambda: storage.local(path), mask)
        self._storage, self._resumed = storage, resumed
        self._published: dict[Path, tuple[int, int]] = {}
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def close(self, patience: float = 1) -> None:
        super().close()
        if not (self._thread or self._resumed) and self._path().exists():  # left by a worker that died
            self._begin()
        self._closed.set()
        if self._thread and self._thread.ident:
            self._thread.join(patience)

    def publish(self) -> None:
        """Sends the parts that have changed."""
        for part in parts_of(self._path()):
            with suppress(OSError, TidemillError):
                found = part.stat()
                if self._published.get(part) != (stamp := (found.st_size, found.st_mtime_ns)):
                    self._storage.put(part)
                    self._published[part] = stamp

    def _next_part(self) -> BinaryIO:
        if not self._thread:
            self._begin()
        return super()._next_part()

    def _begin(self) -> None:
        held = ExitStack()
        held.enter_context(self._storage.using(self._path().parent))
        self._thread = threading.Thread(target=self._follow, args=(held,), daemon=True)
        try:
            if self._resumed:
                for part, content in read_parts(self._storage, self._path()).items():
                    part.write_bytes(content)
        except OSError, TidemillError:
            held.close()  # better to lose these lines than to put them in the place of all before
        else:
            self._thread.start()

    def _follow(self, held: ExitStack) -> None:
        with held:
            while not self._closed.wait(PUBLISH_EVERY):
                self.publish()
            self.publish()
