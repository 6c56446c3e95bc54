"""A background duty: a small service of its own, so that it can never hold up the scheduler."""

import logging
import threading

from django.db import connection

from tidemill.store.database import is_outage

log = logging.getLogger(__name__)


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

    def perform(self) -> None:
        raise NotImplementedError

    def run(self) -> None:
        faults = Faults(self.name)
        while not self.stopping.is_set():
            try:
                self.perform()
                faults.clear()
            except Exception as error:
                faults.report(error)
                connection.close()
            self.stopping.wait(self.every)
        connection.close()
