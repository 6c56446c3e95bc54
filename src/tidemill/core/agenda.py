"""What the rules share: the round's changes, and the timers for later rounds."""

from collections.abc import Callable, Iterator
from datetime import datetime
from heapq import heappop, heappush
from itertools import count

from tidemill.core.records import Changes, Job, Step


class Agenda:
    def __init__(self, new_run_id: Callable[[], int]) -> None:
        self.new_run_id = new_run_id
        self.changes = Changes()
        self._timers: list[tuple[datetime, int, Job | Step]] = []
        self._order = count()

    def wake(self, subject: Job | Step, at: datetime | None) -> None:
        """Timers are never withdrawn: the rules look again at what is woken, and may find nothing to do."""
        if at is None:
            return
        if isinstance(subject, Job):
            if subject.wake is not None and subject.wake <= at:
                return
            subject.wake = at
        heappush(self._timers, (at, next(self._order), subject))

    def due(self, now: datetime) -> Iterator[Job | Step]:
        while self._timers and self._timers[0][0] <= now:
            at, _, subject = heappop(self._timers)
            if isinstance(subject, Job):
                if subject.wake != at:
                    continue
                subject.wake = None
            yield subject

    @property
    def next_wake(self) -> datetime | None:
        return self._timers[0][0] if self._timers else None

    def take_changes(self) -> Changes:
        changes, self.changes = self.changes, Changes()
        return changes
