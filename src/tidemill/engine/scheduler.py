"""The scheduler as a thread: it waits for the lease, leads, and starts afresh from the database after a fault."""

import logging
import threading
import time

from django.db import DatabaseError, connection

from tidemill.core.states import Cause
from tidemill.engine.disk import Reserve
from tidemill.engine.lease import Lease
from tidemill.engine.term import STOPPED, Deposed, Term
from tidemill.home import Home
from tidemill.presence import worker_limit
from tidemill.steps.attempt import DISK_FULL
from tidemill.store.wakeup import wake

log = logging.getLogger(__name__)

LEASE_POLL = 0.05
PAUSE_AFTER_FAULT = 1.0
STALLED_AFTER = 30


class Scheduler(threading.Thread):
    # A process has at most one scheduler at a time.
    _last_round = time.monotonic()

    @classmethod
    def is_healthy(cls) -> bool:
        return time.monotonic() - cls._last_round < STALLED_AFTER

    def __init__(self, home: Home, only: set[int] | None = None) -> None:
        """With `only` it leads for a command: if the lease is free, for those jobs, and until their work is done."""
        super().__init__(name="scheduler")
        self.fault: Exception | None = None
        self.leading = False
        self._home = home
        self._only = only
        self._workers = worker_limit()
        self._lease = Lease(home)
        self._stopping = threading.Event()

    def lead_if_free(self) -> bool:
        if self._lease.acquire():
            self.leading = True
            self.start()
        return self.leading

    def stop(self) -> None:
        self._stopping.set()
        if self.is_alive():
            wake(self._home)
            self.join()

    def run(self) -> None:
        try:
            while not (self.leading or self._stopping.is_set()):
                self.leading, Scheduler._last_round = self._lease.acquire(), time.monotonic()
                self._stopping.wait(0 if self.leading else LEASE_POLL)
            if self.leading:
                self._lead()
        except Exception as error:
            self.fault = error
        finally:
            self._lease.release()
            self.leading = False
            connection.close()

    def _lead(self) -> None:
        reserve, interruption = Reserve(self._home), (Cause.INTERRUPTED, STOPPED)
        while not self._stopping.is_set():
            try:
                return self._serve_term(reserve, *interruption)
            except Exception as error:
                # What was decided in the failed round was never acted on, so the database is still the truth.
                full = isinstance(error, DatabaseError | OSError) and (_says_full(error) or not reserve.has_room())
                if full:
                    reserve.release()
                    log.error(DISK_FULL)
                if isinstance(error, Deposed) or (self._only is not None and (not full or DISK_FULL in interruption)):
                    raise
                if not full:
                    log.exception("The scheduler met a fault, and is starting afresh from its stored state.")
                interruption = (Cause.DISK_FULL, DISK_FULL) if full else (Cause.INTERRUPTED, STOPPED)
                connection.close()
                self._stopping.wait(PAUSE_AFTER_FAULT)
        return None

    def _serve_term(self, reserve: Reserve, cause: Cause, error: str) -> None:
        reserve.has_room()
        with Term(self._home, self._workers, self._only, reserve) as term:
            term.begin(cause, error)
            while not self._stopping.is_set() and (self._only is None or term.has_work):
                term.turn()
                Scheduler._last_round = time.monotonic()
            term.end()


def _says_full(error: Exception) -> bool:
    return "disk is full" in str(error) or "No space left" in str(error)
