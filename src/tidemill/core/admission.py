"""Whether a job's oldest run may begin: it is let in, told what it waits for, or turned away."""

from collections.abc import Callable
from datetime import datetime

from tidemill.core import gates
from tidemill.core.agenda import Agenda
from tidemill.core.attention import Attention
from tidemill.core.clock import GRACE, next_tick, wall_time
from tidemill.core.dispatch import FOR_A_WORKER
from tidemill.core.flow import Flow
from tidemill.core.records import Job, Run
from tidemill.core.slots import WHY_IDLE
from tidemill.core.states import GOOD, Cause, JobState, Status, Trigger

FOR_THE_SCHEDULER = "Waiting for the scheduler"
FOR_ITS_TURN = "Waiting for the job's earlier runs to end"


class Admission:
    def __init__(
        self, agenda: Agenda, attention: Attention, flow: Flow, on_end: Callable[[Run, datetime], None]
    ) -> None:
        self._agenda, self._attention, self._flow, self._on_end = agenda, attention, flow, on_end

    def turn_away(self, job: Job, now: datetime) -> None:
        """Nothing queues for a held job, and only what a person asks for when it is paused or suspended."""
        held = job.workspace.held
        for run in [run for run in job.runs if run.started is None]:
            probing = run.trigger is Trigger.PROBE and job.state is JobState.SUSPENDED
            if held or not (run.by_hand or probing):
                job.behind = True
                self._agenda.changes.jobs[job] = None
                why = WHY_IDLE[JobState.HELD if held else job.standing]
                self._drop(run, Status.SKIPPED, f"Not started: {why}", now)

    def lead(self, job: Job, now: datetime) -> None:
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
            self._agenda.changes.runs[run] = None
        if run.deadline and run.deadline <= now:
            self._flow.stop(run, Cause.TIMED_OUT, now)
        elif run.admitted:
            self._agenda.wake(job, run.deadline)
        elif not self._attention.reaches(job):
            self._say(run, run.reason if run.stalled else FOR_THE_SCHEDULER, run.stalled)
        elif self._others_allow(run, now) and self._grid_allows(run, now):
            self._say(run, FOR_A_WORKER)
            self._flow.admit(run, now)
        elif run.stalled and not run.ended and (asked := next((each for each in job.runs if each.by_hand), None)):
            # It may wait for days, and a person should not have to.
            job.runs.remove(asked)
            job.runs.appendleft(asked)
            self._say(run, FOR_ITS_TURN)
            self._attention.stir(job)

    def _others_allow(self, run: Run, now: datetime) -> bool:
        job = run.job
        if run.started and not run.retried:  # it had passed these gates before a restart
            return True
        if run.trigger is Trigger.CATCH_UP and (obstacle := gates.before_catching_up(job, self._attention.family)):
            return self._wait_for(run, [obstacle])
        # Once its report is made, a delivery only has to send it.
        if not job.plan.stale or (run.steps and run.steps[0].status in GOOD):
            return True
        policy = "send" if run.by_hand else job.plan.stale
        obstacles = gates.before_delivering(run, self._attention.family, now)
        awaited = [obstacle for obstacle in obstacles if policy == "wait" or not obstacle.stalled]
        if awaited and now < (deadline := gates.stale_at(run)):
            self._agenda.wake(job, deadline)
            return self._wait_for(run, awaited)
        run.arguments = run.arguments | {"stale": [obstacle.fact for obstacle in obstacles]}
        run.as_of = gates.sources_of(job, self._attention.family, now)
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
                self._attention.reach_for(obstacle.job)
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
            self._agenda.wake(run.job, tick)
        return now >= tick

    def _say(self, run: Run, reason: str, stalled: bool = False) -> None:
        if (run.reason, run.stalled) != (reason, stalled):
            run.reason, run.stalled = reason, stalled
            self._agenda.changes.runs[run] = None

    def _drop(self, run: Run, status: Status, reason: str, now: datetime) -> None:
        self._flow.dismiss(run)
        run.status, run.reason = status, reason
        self._on_end(run, now)
