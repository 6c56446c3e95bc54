"""The scheduler as a thread: it waits for the lease, leads, and starts afresh from the database after a fault."""

import logging
import threading
import time
from typing import Any

from django.db import DatabaseError, connection

from tidemill.core.states import Cause
from tidemill.engine.cluster.membership import HostLease
from tidemill.engine.disk import Reserve
from tidemill.engine.duty import Faults
from tidemill.engine.executor import STOPPED
from tidemill.engine.lease import Deposed, FileLease, Lease
from tidemill.engine.term import Term
from tidemill.home import Home
from tidemill.presence import worker_limit
from tidemill.steps.attempt import DISK_FULL
from tidemill.store.database import is_outage, is_shared
from tidemill.store.hosts import this_process
from tidemill.store.models import Host
from tidemill.store.wakeup import wake

log = logging.getLogger(__name__)

PAUSE_AFTER_FAULT = 1.0
STALLED_AFTER = 30


class Scheduler(threading.Thread):
    # A process has at most one scheduler at a time. These say when its loop last went round, and last did so well.
    _last_turn = _last_round = time.monotonic()

    @classmethod
    def is_healthy(cls) -> bool:
        return time.monotonic() - cls._last_round < STALLED_AFTER

    def __init__(self, home: Home, only: set[int] | None = None, **facts: Any) -> None:
        """With `only` it leads for a command: if the lease is free, for those jobs, and until their work is done.

        `facts` are what other hosts are told of this one.
        """
        super().__init__(name="scheduler")
        self.fault: Exception | None = None
        self.leading = False
        self._home = home
        self._only = only
        self._workers = worker_limit()
        self._lease = self._choose_lease(facts)
        self._stopping = threading.Event()
        self._faults = Faults("The scheduler")
        Scheduler._last_turn = time.monotonic()

    def _choose_lease(self, facts: dict[str, Any]) -> Lease:
        if not is_shared():
            return FileLease(self._home)
        host = this_process(Host.Role.SERVER if self._only is None else Host.Role.COMMAND, slots=self._workers, **facts)
        return HostLease(host, lambda: time.monotonic() - Scheduler._last_turn < STALLED_AFTER)

    def lead_if_free(self) -> bool:
        if self._lease.acquire():
            self.leading = True
            self.start()
        elif self._only is not None:
            self._lease.release()
        return self.leading

    def stop(self) -> None:
        self._stopping.set()
        if self.is_alive():
            wake(self._home)
            self.join()

    def run(self) -> None:
        try:
            self._serve()
        except Exception as error:
            self.fault = error
        finally:
            self._lease.release()
            self.leading = False
            connection.close()

    def _serve(self) -> None:
        reserve, interruption = Reserve(self._home), (Cause.INTERRUPTED, STOPPED)
        while not self._stopping.is_set():
            Scheduler._last_turn = time.monotonic()
            try:
                if self.leading:
                    return self._serve_term(reserve, *interruption)
                self._stand_by()
            except Deposed:
                if not is_shared():  # the lock is still ours, so the state's folder must be shared between machines
                    raise
                self.leading = False
                if self._only is not None:
                    return None
                log.warning("Another scheduler has taken over. This one is standing by.")
            except Exception as error:
                # What was decided in the failed round was never acted on, so the database is still the truth.
                full = isinstance(error, DatabaseError | OSError) and (_says_full(error) or not reserve.has_room())
                if full:
                    reserve.release()
                    log.error(DISK_FULL)
                if self._only is not None and not is_outage(error) and (not full or DISK_FULL in interruption):
                    raise
                if not full:
                    self._faults.report(error)
                interruption = (Cause.DISK_FULL, DISK_FULL) if full else (Cause.INTERRUPTED, STOPPED)
                connection.close()
                self._stopping.wait(PAUSE_AFTER_FAULT)
        return None

    def _stand_by(self) -> None:
        self.leading = self._lease.acquire()
        self._went_well()
        if self.leading:
            log.info("This scheduler now leads.")
        else:
            self._stopping.wait(self._lease.poll)

    def _serve_term(self, reserve: Reserve, cause: Cause, error: str) -> None:
        reserve.has_room()
        with Term(self._home, self._workers, self._only, reserve) as term:
            term.begin(self._lease, cause, error)
            while not self._stopping.is_set() and (self._only is None or term.has_work):
                term.turn()
                self._went_well()
            term.end()

    def _went_well(self) -> None:
        Scheduler._last_turn = Scheduler._last_round = time.monotonic()
        self._faults.clear()


def _says_full(error: Exception) -> bool:
    return "disk is full" in str(error) or "No space left" in str(error)
