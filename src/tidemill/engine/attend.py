"""For a command that waits for work: if nobody leads, it does, for that work only."""

import time
from types import TracebackType

from tidemill.engine.scheduler import Scheduler
from tidemill.home import Home
from tidemill.store.hosts import live_hosts
from tidemill.store.models import Request


class Attendant:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._scheduler: Scheduler | None = None

    def ensure_leader(self, jobs: set[int]) -> None:
        """Call it again and again while waiting: the leader may leave or die at any time."""
        if self._scheduler and self._scheduler.is_alive():
            return
        self._raise_fault()
        if any(host.leads for host in live_hosts()):  # trying would make this process a host, if only for a moment
            return
        self._scheduler = Scheduler(self._home, only=jobs)
        self._scheduler.lead_if_free()

    def rest(self, seconds: float) -> None:
        """Cut short if this process leads, and its work ends."""
        if self._scheduler and self._scheduler.is_alive():
            self._scheduler.join(seconds)
        else:
            time.sleep(seconds)

    def deliver_requests(self, jobs: set[int]) -> None:
        """Returns once a leader has taken in the requests made so far."""
        newest = Request.objects.order_by("id").last()
        while newest and Request.objects.filter(id=newest.id).exists():
            self.ensure_leader(jobs)
            self.rest(0.01)

    def __enter__(self) -> Attendant:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if self._scheduler:
            if error is None and self._scheduler.is_alive():
                self._scheduler.join()  # it ends by itself with its work
            self._scheduler.stop()
            self._raise_fault()

    def _raise_fault(self) -> None:
        if self._scheduler and (fault := self._scheduler.fault):
            self._scheduler = None
            raise fault
