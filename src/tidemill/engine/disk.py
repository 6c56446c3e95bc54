"""Room set aside so that, when the disk fills, the scheduler can still record that it has."""

import shutil
from contextlib import suppress

from tidemill.home import Home

RESERVE_BYTES = 8_000_000
LEAST_FREE = 2_000_000


class Reserve:
    def __init__(self, home: Home) -> None:
        self._path = home.state / "reserve"
        self._folder = str(home.state)
        self._kept = self._path.exists()

    def has_room(self) -> bool:
        """Whether steps may start. Gives up the reserve when space is short, and takes it back when it can."""
        free = shutil.disk_usage(self._folder).free
        if self._kept and free < LEAST_FREE:
            self.release()
        elif not self._kept and free > RESERVE_BYTES + 2 * LEAST_FREE:
            with suppress(OSError):
                self._kept = bool(self._path.write_bytes(bytes(RESERVE_BYTES)))
        return self._kept

    def release(self) -> None:
        self._path.unlink(missing_ok=True)
        self._kept = False
