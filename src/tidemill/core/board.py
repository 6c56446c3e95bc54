"""The scheduler's mind: it is told what has happened and what time it is, and decides what happens next.

It does nothing itself. After `advance`, the caller stores the changes and then starts and stops steps.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from heapq import heappop, heappush

from tidemill.core import gates
from tidemill.core.agenda import Agenda
from tidemill.core.budget import charge, turn_month
from tidemill.core.clock import GRACE, next_tick, wall_time
from tidemill.core.dispatch import FOR_A_WORKER
from tidemill.core.family import Family
from tidemill.core.flow import Flow
from tidemill.core.health import note_overrun, record_health
from tidemill.core.records import Changes, Job, Outcome, Run, Step
from tidemill.core.slots import WHY_IDLE, SlotKeeper, follow_up, interval_start, new_run
from tidemill.core.states import ACTIVE, GOOD, Cause, JobState, Status, Trigger

FOR_THE_SCHEDULER = "Waiting for the scheduler"
FOR_ITS_TURN = "Waiting for the job's earlier runs to end"


class Board:
    def __init__(
        self, workers: int, new_run_id: Callable[[], int], only: Iterable[int] | None = None, *, fires: bool = True
    ) -> None:
        """With `only`, no slot fires, and runs start only for those jobs and what they set off or wait for."""
        self.agenda = Agenda(new_run_id)
        self.jobs: dict[int, Job] = {}
        self.runs: dict[int, Run] = {}
        self.family = Family([])
        self._only = None if only is None else set(only)
        self._flow = Flow(self.agenda, workers, self._end)
        # Whether the clock starts anything.
        self._fires = fires and only is None
        self._slots = SlotKeeper(self.agenda, self._fires)
        # Jobs to look at again, upstream first.
        self._unsettled: list[tuple[int, int]] = []
        self._stirred: set[int] = set()

    # What it is told.

    def define(self, jobs: Iterable[Job]) -> None:
        """Adds jobs, or takes in changes to the versions and limits of those that it has."""
        self.jobs |= {job.id: job for job in jobs}
        self.family = Family(self.jobs.values())
        self._flow.dispatcher.share_with(len(self.family.rank))
        self._unsettled, self._stirred = [], set()
        self._stir(*self.jobs.values())

    def add(self, run: Run) -> None:
        """A stored run that has not ended."""
        self.runs[run.id] = run
        if run.started and any(step.status in (Status.PREPARING, Status.RUNNING) for step in run.steps):
            run.job.runs.appendleft(run)
        else:
            run.job.runs.append(run)
        self._stir(run.job)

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
                self._stir(run.job)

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
        self._stir(run.job)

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
        self._stir_downstream(job)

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
    def serves_all(self) -> bool:
        return self._only is None

    @property
    def is_crowded(self) -> bool:
        """Whether more runs have a step ready than there are workers."""
        return self._flow.dispatcher.is_crowded

    @property
    def has_work(self) -> bool:
        """Whether any run that it may start has yet to end, and can without help."""
        return any(self._in_reach(run.job) and not run.job.runs[0].stalled for run in self.runs.values())

    def advance(self, now: datetime) -> None:
        for subject in self.agenda.due(now):
            if isinstance(subject, Job):
                self._stir(subject)
            else:
                self._flow.wake(subject, now)
        while self._unsettled:
            _, job = heappop(self._unsettled)
            self._stirred.remove(job)
            self._settle(self.jobs[job], now)
        while step := self._flow.dispatcher.take(now):
            self._start(step.run, now)
            self._flow.begin(step, now)

    def _stir(self, *jobs: Job) -> None:
        for job in jobs:
            if job.id not in self._stirred:
                self._stirred.add(job.id)
                heappush(self._unsettled, (self.family.rank.get(job, -1), job.id))

    def _stir_downstream(self, job: Job) -> None:
        self._stir(job, *(other for other in self.family.all_downstream(job) if other.runs or other.owed_to))

    def _in_reach(self, job: Job) -> bool:
        # A statement may come from one of this very command's steps, which would wait for ever.
        return self._only is None or job.id in self._only or job.plan.ad_hoc

    def _reach_for(self, job: Job) -> None:
        if self._only is not None and job.id not in self._only:
            self._only.add(job.id)
            self._stir(job)

    def _settle(self, job: Job, now: datetime) -> None:
        if job.removed:
            for run in list(job.runs):
                self.cancel(run, now)
            return
        turn_month(job.workspace, now)
        # First, so that a delivery which has waited until its next slot makes way for it.
        if job.runs and job.plan.stale and job.runs[0].reason and now >= gates.stale_at(job.runs[0]):
            self._lead(job, now)
        queued = len(job.runs)
        self._slots.settle(job, now)
        if self._fires and job.probe_at and not job.workspace.held and not job.runs:
            if job.probe_at <= now:
                job.runs.append(new_run(self.agenda, job, Trigger.PROBE, now))
            else:
                self.agenda.wake(job, job.probe_at)
        if self._in_reach(job):
            self._follow(job, now)
        if len(job.runs) > queued:
            self.runs |= {run.id: run for run in job.runs}
        if job.idle or job.workspace.held:
            self._turn_away(job, now)
        self._lead(job, now)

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
                self._reach_for(obstacle.job)
        else:
            run = new_run(self.agenda, job, Trigger.AFTER, now)
            run.after = job.owed_to
            job.runs.append(run)
        if (waiting, stalled) != (job.waiting, job.stalled):
            job.waiting, job.stalled = waiting, stalled
            self.changes.jobs[job] = None

    def _turn_away(self, job: Job, now: datetime) -> None:
        """Nothing queues for a held job, and only what a person asks for when it is paused or suspended."""
        held = job.workspace.held
        for run in [run for run in job.runs if run.started is None]:
            probing = run.trigger is Trigger.PROBE and job.state is JobState.SUSPENDED
            if held or not (run.by_hand or probing):
                job.behind = True
                self.changes.jobs[job] = None
                why = WHY_IDLE[JobState.HELD if held else job.standing]
                self._drop(run, Status.SKIPPED, f"Not started: {why}", now)

    def _lead(self, job: Job, now: datetime) -> None:
        """One run of a job at a time: the oldest."""
        for later in reversed(job.runs):
            if later is job.runs[0] or later.reason == FOR_ITS_TURN:
                break
            self._say(later, FOR_ITS_TURN)
        if not job.runs:
            return
        run = job.runs[0]
        if run.started is None and run.version is not job.version and not (run.stopping or job.plan.ad_hoc):
            self._flow.dismiss(run)
            run.version = job.version
            self.changes.runs[run] = None
        if run.deadline and run.deadline <= now:
            self._flow.stop(run, Cause.TIMED_OUT, now)
        elif run.admitted:
            self.agenda.wake(job, run.deadline)
        elif not self._in_reach(job):
            self._say(run, run.reason if run.stalled else FOR_THE_SCHEDULER, run.stalled)
        elif self._others_allow(run, now) and self._grid_allows(run, now):
            self._say(run, FOR_A_WORKER)
            self._flow.admit(run, now)
        elif run.stalled and not run.ended and (asked := next((each for each in job.runs if each.by_hand), None)):
            # It may wait for days, and a person should not have to.
            job.runs.remove(asked)
            job.runs.appendleft(asked)
            self._say(run, FOR_ITS_TURN)
            self._stir(job)

    def _others_allow(self, run: Run, now: datetime) -> bool:
        job = run.job
        if run.started and not run.retried:  # it had passed these gates before a restart
            return True
        if run.trigger is Trigger.CATCH_UP and (obstacle := gates.before_catching_up(job, self.family)):
            return self._wait_for(run, [obstacle])
        # Once its report is made, a delivery only has to send it.
        if not job.plan.stale or (run.steps and run.steps[0].status in GOOD):
            return True
        policy = "send" if run.by_hand else job.plan.stale
        obstacles = gates.before_delivering(run, self.family, now)
        awaited = [obstacle for obstacle in obstacles if policy == "wait" or not obstacle.stalled]
        if awaited and now < (deadline := gates.stale_at(run)):
            self.agenda.wake(job, deadline)
            return self._wait_for(run, awaited)
        run.arguments = run.arguments | {"stale": [obstacle.fact for obstacle in obstacles]}
        run.as_of = gates.sources_of(job, self.family, now)
        if not obstacles or policy == "send":
            return True
        why = f"The data is stale: {'; '.join(run.arguments['stale'][:5])}."
        if policy == "wait":
            run.error, run.cause = f"{why} Nothing was sent. Put that right, then retry this run.", Cause.STALE
        self._drop(run, Status.FAILED if run.error else Status.SKIPPED, "" if run.error else why, now)
        return False

    def _wait_for(self, run: Run, obstacles: list[gates.Obstacle]) -> bool:
        self._say(run, obstacles[0].reason, stalled=all(obstacle.stalled for obstacle in obstacles))
        for obstacle in obstacles:
            if not obstacle.stalled:
                self._reach_for(obstacle.job)
        return False

    def _grid_allows(self, run: Run, now: datetime) -> bool:
        limits = run.job.workspace.limits
        if limits.grid is None or run.version.plan.ad_hoc:
            run.tick = None
            return True
        # A tick counts if the run was waiting for it, or its slot fell on it, and it has only just passed.
        tick = run.tick or (run.slot if run.trigger is Trigger.SCHEDULE else None)
        if tick is None or tick != next_tick(tick, limits) or now - tick >= GRACE:
            tick = next_tick(now, limits)
        run.tick = tick
        if now < tick:
            self._say(run, f"Waiting for the grid's next tick, {wall_time(tick, limits.timezone)}")
            self.agenda.wake(run.job, tick)
        return now >= tick

    def _say(self, run: Run, reason: str, stalled: bool = False) -> None:
        if (run.reason, run.stalled) != (reason, stalled):
            run.reason, run.stalled = reason, stalled
            self.changes.runs[run] = None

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

    def _drop(self, run: Run, status: Status, reason: str, now: datetime) -> None:
        self._flow.dismiss(run)
        run.status, run.reason = status, reason
        self._end(run, now)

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
                self._reach_for(follower)
            for waiting in self.family.all_downstream(job):
                if waiting.runs and waiting.runs[0].stalled:  # this may be the help that it needed
                    self._reach_for(waiting)
        held = job.workspace.held
        charge(run, now, self.changes)
        if job.workspace.held != held:
            self._stir(*(other for other in self.jobs.values() if other.workspace is job.workspace))
        self._stir_downstream(job)
