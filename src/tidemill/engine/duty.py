"""A background duty: a small service of its own, so that it can never hold up the scheduler."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import connection

from tidemill.store.database import is_outage
from tidemill.store.wakeup import Activity

log = logging.getLogger(__name__)

# Covers what other processes do, and a clock that jumps.
LONGEST_REST = 60.0


class Faults:
    """Logs what goes wrong in a loop, but not the same thing again and again."""

    def __init__(self, who: str) -> None:
        self._who = who
        self._last = ""

    def report(self, error: Exception) -> None:
        if (fault := "outage" if is_outage(error) else repr(error)) == self._last:
            return
        self._last = fault
        if is_outage(error):
            log.warning("%s is waiting for the state database: %s", self._who, str(error).partition("\n")[0])
        else:
            log.error("%s met a fault, and will try again.", self._who, exc_info=error)

    def clear(self) -> None:
        self._last = ""


class Duty(threading.Thread):
    every: float

    def __init__(self) -> None:
        super().__init__(name=type(self).__name__, daemon=True)
        self.stopping = threading.Event()
        self.on_duty: Callable[[], bool] = lambda: True

    def perform(self) -> float | None:
        """May return for how many seconds it has nothing to do, unless there is activity."""
        raise NotImplementedError

    def run(self) -> None:
        faults, seen, rest_until = Faults(self.name), -1, 0.0
        while not self.stopping.is_set():
            try:
                if (seen != Activity.count or time.monotonic() >= rest_until) and self.on_duty():
                    seen, rest_until = Activity.count, 0
                    rest_until = time.monotonic() + min(self.perform() or 0, LONGEST_REST)
                    faults.clear()
            except Exception as error:
                faults.report(error)
                connection.close()
            self.stopping.wait(self.every)
        connection.close()
