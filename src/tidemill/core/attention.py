"""Which jobs the board must look at again, and which of them it may start."""

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush

from tidemill.core.family import Family
from tidemill.core.records import Job


class Attention:
    def __init__(self, only: Iterable[int] | None) -> None:
        self.family = Family([])
        self._only = None if only is None else set(only)
        self._stirred: dict[int, Job] = {}
        self._order: list[tuple[int, int]] = []

    def define(self, jobs: Iterable[Job]) -> None:
        self.family = Family(jobs := list(jobs))
        self._stirred, self._order = {}, []
        self.stir(*jobs)

    def stir(self, *jobs: Job) -> None:
        for job in jobs:
            if job.id not in self._stirred:
                self._stirred[job.id] = job
                heappush(self._order, (self.family.rank.get(job, -1), job.id))

    def stir_downstream(self, job: Job) -> None:
        self.stir(job, *(other for other in self.family.all_downstream(job) if other.runs or other.owed_to))

    def take(self) -> Iterator[Job]:
        """Upstream first, and with those that are stirred meanwhile."""
        while self._order:
            yield self._stirred.pop(heappop(self._order)[1])

    @property
    def serves_all(self) -> bool:
        return self._only is None

    def reaches(self, job: Job) -> bool:
        # A statement may come from one of this very command's steps, which would wait for ever.
        return self._only is None or job.id in self._only or job.plan.ad_hoc

    def reach_for(self, job: Job) -> None:
        if self._only is not None and job.id not in self._only:
            self._only.add(job.id)
            self.stir(job)
