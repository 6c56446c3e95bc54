"""Starts the jobs that have `on_files`, when a file is new or has changed and has stopped growing."""

import logging
import time

from django.db import transaction

from tidemill.connectors.clone import is_foreign
from tidemill.core.errors import TidemillError
from tidemill.core.states import JobState, Trigger
from tidemill.engine.duty import LONGEST_REST, Duty
from tidemill.spec.job import FileTrigger
from tidemill.store.models import Job, SeenFiles, Workspace
from tidemill.store.queries.jobs import jobs_of
from tidemill.store.queries.usage import budget_of
from tidemill.store.requests import request_run
from tidemill.store.runtime import runtime_of

log = logging.getLogger(__name__)
Listing = dict[str, str]


class FileTriggers(Duty):
    every = 1.0

    def __init__(self) -> None:
        super().__init__()
        self._triggers: dict[int, tuple[int, dict[int, FileTrigger]]] = {}
        self._look_at: dict[int, float] = {}
        self._listings: dict[int, Listing] = {}
        self._faults: dict[int, str] = {}

    def perform(self) -> float:
        for workspace in Workspace.objects.all():
            if self._triggers.get(workspace.id, (None,))[0] != workspace.revision:
                written = jobs_of(workspace).values_list("id", "version__definition__on_files")
                triggers = {job: FileTrigger.model_validate(trigger) for job, trigger in written if trigger}
                self._triggers[workspace.id] = workspace.revision, triggers
            for job, trigger in self._triggers[workspace.id][1].items():
                if time.monotonic() >= self._look_at.get(job, 0):
                    self._look_at[job] = time.monotonic() + trigger.every.total_seconds() - self.every / 2
                    self._look(workspace, job, trigger)
        looks = [self._look_at.get(job, 0) for _, triggers in self._triggers.values() for job in triggers]
        return min(looks) - time.monotonic() if looks else LONGEST_REST

    def _look(self, workspace: Workspace, job_id: int, trigger: FileTrigger) -> None:
        runtime = runtime_of(workspace)
        if is_foreign(trigger.source, runtime.connection(trigger.source), runtime.home):
            return
        try:
            files = runtime.connect(trigger.source, "folder").list(trigger.path)
        except (TidemillError, OSError) as error:
            if self._faults.get(job_id) != str(error):
                log.warning("Cannot look for new files in %s: %s", trigger.source, runtime.mask(str(error)))
            self._faults[job_id] = str(error)
            return
        self._faults.pop(job_id, None)
        listing = {file.name: f"{file.size} {file.modified}" for file in files}
        before, self._listings[job_id] = self._listings.get(job_id), listing
        if listing != before or listing == _seen(job_id):
            return
        with transaction.atomic():
            job, budget = jobs_of(workspace).filter(id=job_id).first(), budget_of(workspace)
            seen = _seen(job_id)  # another host may have come first
            # Files that arrive while it is not active are still new when it is.
            if isinstance(job, Job) and job.state == JobState.ACTIVE and not (budget and budget.spent):
                SeenFiles.objects.update_or_create(job=job, defaults={"files": listing})
                if listing.items() - seen.items():
                    request_run(job, Trigger.FILES)


def _seen(job: int) -> Listing:
    return SeenFiles.objects.filter(job=job).values_list("files", flat=True).first() or {}
