"""The scheduler's mind: it is told what has happened and what time it is, and decides what happens next.

It does nothing itself. After `advance`, the caller stores the changes and then starts and stops steps.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime

from tidemill.core import gates
from tidemill.core.admission import FOR_THE_SCHEDULER, Admission
from tidemill.core.agenda import Agenda
from tidemill.core.attention import Attention
from tidemill.core.budget import charge, turn_month
from tidemill.core.clock import GRACE
from tidemill.core.family import Family
from tidemill.core.flow import Flow
from tidemill.core.health import note_overrun, record_health
from tidemill.core.records import Changes, Job, Outcome, Run, Step
from tidemill.core.slots import SlotKeeper, follow_up, interval_start, new_run
from tidemill.core.states import ACTIVE, GOOD, Cause, JobState, Status, Trigger


class Board:
    def __init__(
        self, workers: int, new_run_id: Callable[[], int], only: Iterable[int] | None = None, *, fires: bool = True
    ) -> None:
        """With `only`, no slot fires, and runs start only for those jobs and what they set off or wait for."""
        self.agenda = Agenda(new_run_id)
        self.jobs: dict[int, Job] = {}
        self.runs: dict[int, Run] = {}
        self._attention = Attention(only)
        self._flow = Flow(self.agenda, workers, self._end)
        self._admission = Admission(self.agenda, self._attention, self._flow, self._end)
        # Whether the clock starts anything.
        self._fires = fires and only is None
        self._slots = SlotKeeper(self.agenda, self._fires)

    # What it is told.

    def define(self, jobs: Iterable[Job]) -> None:
        """Adds jobs, or takes in changes to the versions and limits of those that it has."""
        self.jobs |= {job.id: job for job in jobs}
        self._attention.define(self.jobs.values())
        self._flow.dispatcher.share_with(len(self.family.rank))

    def add(self, run: Run) -> None:
        """A stored run that has not ended."""
        self.runs[run.id] = run
        if run.started and any(step.status in (Status.PREPARING, Status.RUNNING) for step in run.steps):
            run.job.runs.appendleft(run)
        else:
            run.job.runs.append(run)
        self._attention.stir(run.job)

    def interrupt(self, cause: Cause, error: str, now: datetime) -> None:
        """No worker holds anything: the scheduler is stopping, or has just taken over from one that died."""
        for run in [run for run in self.runs.values() if run.started]:
            run.unfinished = sum(step.status in ACTIVE for step in run.steps)
            for step in run.steps:
                step.unmet = sum(need.status in ACTIVE for need in step.needs)
            for step in run.steps:
                if step.status in (Status.PREPARING, Status.RUNNING):
                    step.stopping = step.stopping or run.stopping
                    self._flow.finish(step, Outcome(cause, error), now)
            if not run.ended:
                self._flow.dismiss(run)
                run.status, run.reason = Status.PENDING, FOR_THE_SCHEDULER
                charge(run, now, self.changes)
                self.changes.runs[run] = None
                self._attention.stir(run.job)

    def adopt(self, now: datetime) -> None:
        """The steps recorded as running still are, and their outcomes will come."""
        for run in [run for run in self.runs.values() if run.status is Status.RUNNING]:
            self._flow.adopt(run, now)

    def staff(self, workers: int, queues: Counter[str]) -> None:
        """A cluster's workers come and go. One that serves several queues counts in each."""
        self._flow.dispatcher.staff(workers, queues)

    def take_back(self, step: Step, now: datetime) -> None:
        self._flow.take_back(step, now)

    def hasten(self, run: Run) -> None:
        """Someone's Run now has collapsed into this run, which is theirs from here on."""
        run.trigger, run.stalled = Trigger.MANUAL, False
        self.changes.runs[run] = None
        self._attention.stir(run.job)

    def cancel(self, run: Run, now: datetime) -> None:
        self._flow.stop(run, Cause.CANCELLED, now)

    def retry(self, run: Run, step: str | None, now: datetime) -> None:
        self._flow.reopen(run, step, now)
        self.changes.runs[run] = None
        self.add(run)

    def set_state(self, job: Job, state: JobState) -> None:
        """Someone has paused or resumed it."""
        job.state, job.probe_at = state, None
        if state is JobState.ACTIVE:
            job.failures, job.outage = 0, False
        self.changes.jobs[job] = None
        self._attention.stir_downstream(job)

    def started(self, step: Step, at: datetime) -> None:
        if step.status is Status.PREPARING:
            step.status, step.attempts[-1].started = Status.RUNNING, max(at, step.attempts[-1].started)
            self.changes.steps[step] = None

    def finished(self, step: Step, outcome: Outcome, now: datetime) -> None:
        self._flow.finish(step, outcome, now)

    # What it decides.

    @property
    def changes(self) -> Changes:
        return self.agenda.changes

    @property
    def family(self) -> Family:
        return self._attention.family

    @property
    def serves_all(self) -> bool:
        return self._attention.serves_all

    @property
    def is_crowded(self) -> bool:
        """Whether more runs have a step ready than there are workers."""
        return self._flow.dispatcher.is_crowded

    @property
    def has_work(self) -> bool:
        """Whether any run that it may start has yet to end, and can without help."""
        return any(self._attention.reaches(run.job) and not run.job.runs[0].stalled for run in self.runs.values())

    def advance(self, now: datetime) -> None:
        for subject in self.agenda.due(now):
            if isinstance(subject, Job):
                self._attention.stir(subject)
            else:
                self._flow.wake(subject, now)
        for job in self._attention.take():
            self._settle(job, now)
        while step := self._flow.dispatcher.take(now):
            self._start(step.run, now)
            self._flow.begin(step, now)

    def _settle(self, job: Job, now: datetime) -> None:
        if job.removed:
            for run in list(job.runs):
                self.cancel(run, now)
            return
        turn_month(job.workspace, now)
        # First, so that a delivery which has waited until its next slot makes way for it.
        if job.runs and job.plan.stale and job.runs[0].reason and now >= gates.stale_at(job.runs[0]):
            self._admission.lead(job, now)
        queued = len(job.runs)
        self._slots.settle(job, now)
        if self._fires and job.probe_at and not job.workspace.held and not job.runs:
            if job.probe_at <= now:
                job.runs.append(new_run(self.agenda, job, Trigger.PROBE, now))
            else:
                self.agenda.wake(job, job.probe_at)
        if self._attention.reaches(job):
            self._follow(job, now)
        if len(job.runs) > queued:
            self.runs |= {run.id: run for run in job.runs}
        if job.idle or job.workspace.held:
            self._admission.turn_away(job, now)
        self._admission.lead(job, now)

    def _follow(self, job: Job, now: datetime) -> None:
        waiting, stalled = "", False
        if not job.owed_to:
            pass
        elif job.idle:
            waiting, stalled = f"Due after {job.owed_to}, but {job.standing}", True
        elif job.runs:
            # A run that has yet to start will do. Otherwise its turn comes when these have ended.
            waiting = "" if follow_up(job) else f"Waiting for run {job.runs[0].id} to end"
        elif obstacle := gates.before_following(job, self.family):
            waiting, stalled = obstacle.reason, obstacle.stalled
            if not stalled:
                self._attention.reach_for(obstacle.job)
        else:
            run = new_run(self.agenda, job, Trigger.AFTER, now)
            run.after = job.owed_to
            job.runs.append(run)
        if (waiting, stalled) != (job.waiting, job.stalled):
            job.waiting, job.stalled = waiting, stalled
            self.changes.jobs[job] = None

    def _start(self, run: Run, now: datetime) -> None:
        if run.status is Status.RUNNING:
            return
        if run.started is None:
            self._start_afresh(run, now)
        elif run.retried and not any(step.status in GOOD for step in run.steps):  # it reads everything anew
            run.as_of = gates.sources_of(run.job, self.family, now)
        run.status, run.reason = Status.RUNNING, ""
        if not run.overtaken:
            run.job.last_run = run.id
        self.changes.runs[run] = self.changes.jobs[run.job] = None

    def _start_afresh(self, run: Run, now: datetime) -> None:
        job = run.job
        run.started, run.as_of = now, gates.sources_of(job, self.family, now)
        if run.trigger not in (Trigger.BACKFILL, Trigger.REFETCH):
            job.owed_to, job.waiting, job.stalled = "", "", False
            if not (run.slot or job.plan.schedule):  # from start to start, however long it has waited
                run.interval_start, run.interval_end = interval_start(None, job.succeeded, now), now
        # Steps are stored only from now on, since until now the run could change its version.
        self.changes.steps |= {step: None for step in run.steps if step.reason}

    def _end(self, run: Run, now: datetime) -> None:
        job = run.job
        if run.started is None and run.admitted and run.status is Status.SKIPPED:
            self._start_afresh(run, now)  # each of its steps had nothing to do
        run.ended = max(now, run.started or now)
        job.runs.remove(run)
        del self.runs[run.id]
        self._flow.dispatcher.withdraw(run)
        self.changes.runs[run] = None
        self.changes.ended.append(run)
        if run.started is None and (run.trigger is Trigger.AFTER or job.plan.stale) and not job.idle:
            job.owed_to = ""  # or it would only come straight back
            self.changes.jobs[job] = None
        if (run.started or run.status is Status.FAILED) and not job.plan.ad_hoc:
            record_health(run, now, self.changes)
        elif run.trigger is Trigger.PROBE:
            job.probe_at = job.probe_at and now + GRACE
        if run.started and run.status in GOOD and run.sets_off:
            note_overrun(run, self.family.followers.get(job, ()), self.changes)
            for follower in self.family.followers.get(job, ()):
                follower.owed_to = job.name
                self.changes.jobs[follower] = None
                self._attention.reach_for(follower)
            for waiting in self.family.all_downstream(job):
                if waiting.runs and waiting.runs[0].stalled:  # this may be the help that it needed
                    self._attention.reach_for(waiting)
        held = job.workspace.held
        charge(run, now, self.changes)
        if job.workspace.held != held:
            self._attention.stir(*(other for other in self.jobs.values() if other.workspace is job.workspace))
        self._attention.stir_downstream(job)
