"""The runs that a run sets off, found from the state alone so that it does not matter who leads."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from django.db.models import Q

from tidemill.core.states import GOOD
from tidemill.store.models import Job, Run, Workspace
from tidemill.store.queries.jobs import jobs_of


class Wave:
    """Some runs, and those that follow from them."""

    def __init__(self, workspace: Workspace, runs: Iterable[Run]) -> None:
        self.runs = {run.id: run for run in runs}
        self._open = set(self.runs)
        self._followers: dict[str, list[int]] = defaultdict(list)
        for job in jobs_of(workspace):
            for name in job.current.plan.after:
                self._followers[name].append(job.id)
        # Jobs that are to start, and the success that they have yet to take in.
        self._owed: dict[int, datetime] = {}
        # Followers that will not start, and why.
        self.held_back: dict[str, str] = {}

    @property
    def jobs(self) -> set[int]:
        """Those with work still to do."""
        return {self.runs[run].job_id for run in self._open} | self._owed.keys()

    def refresh(self) -> None:
        while self._find_ends() | self._find_starts():
            pass

    def _find_ends(self) -> bool:
        found = Run.objects.select_related("job").in_bulk(self._open)
        self.runs |= found
        self._open = {run.id for run in found.values() if not run.ended and not run.stalled}
        for run in found.values():
            if run.stalled and not run.ended:
                self.held_back[run.job.name] = run.reason
            if run.ended and run.started and run.status in GOOD and run.sets_off:
                for job in self._followers[run.job.name]:
                    self._owed[job] = max(run.ended, self._owed.get(job, run.ended))
        return len(self._open) < len(found)

    def _find_starts(self) -> bool:
        before = len(self._open)
        for job in Job.objects.filter(id__in=self._owed):
            since = self._owed[job.id]
            fresh = (
                Q(started__gte=since) | Q(started=None, open=True, ended=None) | Q(started=None, requested__gte=since)
            )
            # The job was read first: if it is no longer owed a run, that run is there to be found.
            recent = job.runs.order_by("-id").values_list("id", flat=True)[:20]
            if run := Run.objects.filter(fresh, id__in=list(recent)).select_related("job").first():
                self.runs[run.id] = run
                self._open.add(run.id)
                self.held_back.pop(job.name, None)
            elif job.stalled:
                self.held_back[job.name] = job.waiting
            elif job.owed_to and not job.removed:
                continue
            del self._owed[job.id]
        return len(self._open) > before
