"""The present state, and the part of it that bears on one delivery."""

from collections import deque
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from tidemill.core.family import Family
from tidemill.core.flow import lay_out
from tidemill.core.forecast.history import History
from tidemill.core.records import Job, Run, Workspace
from tidemill.core.states import JobState, Status

# Other jobs that are played along because they compete for workers or connections.
MOST_RIVALS = 24


@dataclass
class Scene:
    now: datetime
    # Each with its runs that have not ended. Nothing here changes them.
    jobs: list[Job]
    workers: int
    history: Callable[[Job], History]
    # A job's latest run, if it failed and can be retried.
    failed_run: Callable[[Job], Run | None] = lambda job: None
    # Called often, so that the caller can give way to more urgent work.
    pause: Callable[[], None] = lambda: None

    @cached_property
    def family(self) -> Family:
        return Family(self.jobs)

    def next_start(self, job: Job) -> datetime | None:
        """When the work that leads to its next run begins. None if nothing will start it."""
        starts: dict[Job, datetime | None] = {}
        for each in (*self.family.ancestors(job), job):
            starts[each] = self._next_start(each, [starts[other] for other in self.family.listed.get(each, ())])
        return starts[job]

    def _next_start(self, job: Job, starts: list[datetime | None]) -> datetime | None:
        if job.runs:
            return self.now
        if job.standing is not JobState.ACTIVE:
            return job.probe_at and max(job.probe_at, self.now)
        starts += [self.now if job.owed_to and not job.stalled else None, job.next_slot]
        return min((max(start, self.now) for start in starts if start), default=None)

    def is_stuck(self, job: Job) -> bool:
        """One failure may be bad luck. Two in a row, or one with no success before it, need someone's help."""
        return job.last_status is Status.FAILED and job.failures >= (2 if job.succeeded else 1)

    def span(self, job: Job) -> timedelta:
        """Nearly the longest that one of its runs takes."""
        history = self.history(job)
        if not history.enough:
            return timedelta(0)
        work = history.quantile(self.now, 0.95).work
        return min(timedelta(seconds=work), job.plan.timeout) + (job.workspace.limits.grid or timedelta(0))

    def lead(self, job: Job) -> timedelta:
        """How long before a job's start the work upstream of it may have begun."""
        longest: dict[Job, timedelta] = {}
        for other in self.family.all_upstream(job):
            before = max((longest[each] for each in self.family.upstream[other]), default=timedelta(0))
            running = self.now - started if other.runs and (started := other.runs[0].started) else timedelta(0)
            longest[other] = before + max(self.span(other), running)
        return max(longest.values(), default=timedelta(0)) * 1.5 + timedelta(minutes=1)

    def rivals(self, cast: list[Job], begin: datetime, end: datetime) -> list[Job]:
        """Those with work in that time, if there are enough of them to keep the cast waiting."""
        limited = {
            (j.workspace, c)
            for j in cast
            for s in j.plan.steps
            for c in s.connections
            if c in j.workspace.limits.connections
        }
        found = [
            job
            for job in self.jobs
            if job not in cast
            and not job.idle
            and ((job.runs and begin == self.now) or self._slot_within(job, begin, end))
        ]
        width = sum(not step.needs for job in (*cast, *found) for step in job.plan.steps)
        if width <= self.workers:
            found = [j for j in found if any((j.workspace, c) in limited for s in j.plan.steps for c in s.connections)]
        # Looking up every history would cost more than the forecast itself; the running ones matter most.
        found = sorted(found, key=lambda job: not job.runs)[: 4 * MOST_RIVALS]
        return sorted((job for job in found if self.history(job).enough), key=self.span, reverse=True)[:MOST_RIVALS]

    def _slot_within(self, job: Job, begin: datetime, end: datetime) -> bool:
        if not (job.schedule and job.next_slot) or job.next_slot > end:
            return False
        return job.next_slot >= begin or (job.schedule.next(begin) or end) < end


def clone(jobs: Iterable[Job]) -> dict[Job, Job]:
    """Copies that a board may change."""
    workspaces: dict[int, Workspace] = {}
    copies = {}
    for job in jobs:
        copies[job] = twin = copy(job)
        twin.workspace = workspaces.setdefault(job.workspace.id, copy(job.workspace))
        twin.runs, twin.wake = deque(), None
    return copies


def clone_run(run: Run, job: Job) -> Run:
    twin = copy(run)
    twin.job, twin.steps, twin.cleared, twin.warnings = job, [], {}, []
    twin.admitted, twin.busy, twin.busy_since, twin.deadline = False, 0, None, None
    if run.started:
        lay_out(twin)
        for step, old in zip(twin.steps, run.steps, strict=True):
            step.status, step.reason, step.first_attempt = old.status, old.reason, old.first_attempt
            step.attempts, step.not_before = [copy(attempt) for attempt in old.attempts], old.not_before
    return twin


def skip_to(begin: datetime, scene: Scene, copies: dict[Job, Job]) -> None:
    """Passes over quiet time: each job that would run before then is taken to have succeeded."""
    renewed: set[Job] = set()
    for job in sorted(copies, key=scene.family.rank.__getitem__):
        twin, listed = copies[job], scene.family.listed[job]
        active, had_slot = job.standing is JobState.ACTIVE, job.next_slot is not None and job.next_slot <= begin
        twin.owed_to = next((other.name for other in listed if other in renewed), job.owed_to)
        free = all(copies.get(other, other).last_status not in (Status.FAILED, Status.CANCELLED) for other in listed)
        would_run = (job.runs and not job.runs[0].stalled) or (active and (had_slot or (twin.owed_to and free)))
        if would_run and not scene.is_stuck(job):
            renewed.add(job)
            twin.last_status, twin.behind, twin.owed_to, twin.failures = Status.SUCCEEDED, False, "", 0
            inputs = {
                name: at for other in scene.family.upstream[job] for name, at in copies.get(other, other).as_of.items()
            }
            twin.succeeded = job.schedule.previous(begin) if job.schedule and had_slot else scene.now
            twin.as_of = inputs if inputs and not job.plan.is_source else {job.name: twin.succeeded}
        if active and job.schedule and had_slot:
            twin.slots_after, twin.next_slot = begin, job.schedule.next(begin)
