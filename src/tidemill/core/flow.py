"""How a run goes: the order of its steps, their retries and their time limits."""

from collections.abc import Callable
from datetime import datetime, timedelta

from tidemill.core.agenda import Agenda
from tidemill.core.clock import GRID_MARGIN, backoff
from tidemill.core.dispatch import Dispatcher
from tidemill.core.durations import format_duration
from tidemill.core.graph import reach
from tidemill.core.records import Attempt, Outcome, Run, Step
from tidemill.core.states import ACTIVE, GOOD, Cause, Status

NOTHING_FAILED = "Nothing failed"
LONGEST_BACKOFF = timedelta(minutes=10)
# A step that keeps killing its worker, by running out of memory say, must not repeat for ever.
MAX_REPEATS = 5
MAX_RUN_WARNINGS = 100


def lay_out(run: Run) -> None:
    """Gives a run a fresh step for each in its plan."""
    run.steps = [Step(run, position, plan) for position, plan in enumerate(run.version.plan.steps)]
    for step in run.steps:
        for need in step.needs:
            need.dependants.append(step)


class Flow:
    def __init__(self, agenda: Agenda, workers: int, on_end: Callable[[Run, datetime], None]) -> None:
        self._agenda = agenda
        self._on_end = on_end
        self.dispatcher = Dispatcher(agenda, workers)

    def admit(self, run: Run, now: datetime) -> None:
        """Lets a run's unfinished steps go, be it new, retried by hand or found after a restart."""
        if not run.steps:
            lay_out(run)
        run.admitted = True
        waiting = [step for step in run.steps if step.status in ACTIVE]
        run.unfinished = len(waiting)
        for step in waiting:
            step.unmet = sum(need.status in ACTIVE for need in step.needs)
        for step in [step for step in waiting if not (step.unmet or step.on_worker)]:
            if self._consider(step, now):
                self._pass_on(step, now)
        self._end_if_done(run, now)

    def adopt(self, run: Run, now: datetime) -> None:
        """Takes on a running run whose steps are still with their workers."""
        for step in run.steps:
            if step.status in (Status.PREPARING, Status.RUNNING):
                self.dispatcher.occupy(step, now)
                if step.plan.timeout:
                    step.deadline = step.attempts[-1].started + step.plan.timeout
                    self._agenda.wake(step, step.deadline)
        run.deadline = (run.retried or run.started or now) + run.version.plan.timeout
        self.admit(run, now)

    def dismiss(self, run: Run) -> None:
        """Takes back the admission of a run that holds no worker."""
        self.dispatcher.withdraw(run)
        run.admitted, run.deadline = False, None
        if run.started is None:
            run.steps = []

    def begin(self, step: Step, now: datetime) -> None:
        """The step has been given a worker."""
        run = step.run
        if not step.polling:
            step.attempts.append(Attempt(now))
            step.status, step.detail, step.rows, step.warnings = Status.PREPARING, "", None, []
            step.error = step.cause = None
        if step.plan.timeout and not step.deadline:
            step.deadline = step.attempts[-1].started + step.plan.timeout
            self._agenda.wake(step, step.deadline)
        step.reason, step.not_before = "", None
        self._agenda.changes.steps[step] = None
        self._agenda.changes.start.append(step)
        if run.deadline is None:
            run.deadline = now + run.version.plan.timeout
            if run.tick and (grid := run.job.workspace.limits.grid):
                run.deadline = min(run.deadline, run.tick + grid - GRID_MARGIN)
            self._agenda.wake(run.job, run.deadline)

    def take_back(self, step: Step, now: datetime) -> None:
        """No worker came for it, so that was no attempt."""
        self.dispatcher.release(step, now)
        if not step.polling:
            step.attempts.pop()
            step.status, step.deadline = Status.PENDING, None
        self._agenda.changes.steps[step] = None
        self.dispatcher.offer(step)

    def finish(self, step: Step, outcome: Outcome, now: datetime) -> None:
        """The step's worker has answered, or is gone."""
        if step.on_worker:
            self.dispatcher.release(step, now)
        self._agenda.changes.steps[step] = None
        step.warnings = step.warnings + outcome.warnings
        step.rows, step.detail, step.fraction = outcome.rows, outcome.detail, None
        if outcome.cause is None:
            step.output, step.polling = outcome.output, outcome.wait is not None
        if step.stopping and (outcome.cause or step.polling):
            self._fail(step, step.stopping, self._stop_message(step), now)
        elif outcome.cause is Cause.INTERRUPTED and step.polling:
            self._wait(step, now)  # asking again is harmless
        elif outcome.cause:
            self._fail(step, outcome.cause, outcome.error, now)
        elif outcome.wait is not None:
            self._wait(step, now + timedelta(seconds=outcome.wait))
        else:
            status = Status.SKIPPED if outcome.skipped else Status.SUCCEEDED
            self._close_attempt(step, status, now)
            self._settle(step, status, outcome.skipped or "", now)
            self._pass_on(step, now)
        self._end_if_done(step.run, now)

    def wake(self, step: Step, now: datetime) -> None:
        if step.status not in ACTIVE or not step.run.admitted:
            return
        if step.deadline and step.deadline <= now:
            self._stop_step(step, Cause.TIMED_OUT, now)
        elif step.not_before and step.not_before <= now and not step.on_worker:
            step.not_before, step.reason = None, ""
            self._agenda.changes.steps[step] = None
            self.dispatcher.offer(step)

    def stop(self, run: Run, cause: Cause, now: datetime) -> None:
        """Ends a run early. It ends when its workers are gone; no further step starts."""
        if run.stopping:
            return
        if not run.steps:
            lay_out(run)
        run.stopping = cause
        self._agenda.changes.runs[run] = None
        self.dispatcher.withdraw(run)
        unfinished = [step for step in run.steps if step.status in ACTIVE]
        run.unfinished = len(unfinished)
        for step in unfinished:
            if step.status is Status.PENDING:
                status = Status.CANCELLED if cause is Cause.CANCELLED else Status.BLOCKED
                self._settle(step, status, "" if cause is Cause.CANCELLED else "The run timed out", now)
        for step in unfinished:
            if step.status in ACTIVE:
                self._stop_step(step, cause, now)
        self._end_if_done(run, now)

    def reopen(self, run: Run, name: str | None, now: datetime) -> None:
        """Readies an ended run for a retry: of one step with its dependants, or of all that did not succeed."""
        again = [step for step in run.steps if (step.name == name if name else step.status not in GOOD)]
        if name:
            again = list(reach({step: step.dependants for step in run.steps}, again))
        for step in again:
            step.status, step.first_attempt, step.reason = Status.PENDING, len(step.attempts), ""
            step.ended = step.error = step.cause = step.stopping = None
            self._agenda.changes.steps[step] = None
        run.status, run.retried, run.open, run.reason = Status.PENDING, now, False, ""
        run.admitted, run.deadline, run.tick = False, None, None
        run.ended = run.error = run.cause = run.stopping = None

    def _consider(self, step: Step, now: datetime) -> bool:
        """For a step whose needs have all ended: queues it, or ends it without running it and says so."""
        needs = step.needs
        broken = next((need for need in needs if need.status not in GOOD), None)
        when = step.plan.when
        if when == "success" and broken:
            reason = broken.reason if broken.status is Status.BLOCKED else f"{broken.name} {broken.status}"
            self._settle(step, Status.BLOCKED, reason, now)
        elif (when == "failure" and not broken) or (
            when == "success" and needs and all(need.reason == NOTHING_FAILED for need in needs)
        ):
            self._settle(step, Status.SKIPPED, NOTHING_FAILED, now)
        elif step.plan.skip:
            self._settle(step, Status.SKIPPED, step.plan.skip, now)
        elif step.not_before:
            self._agenda.wake(step, step.not_before)
        else:
            self.dispatcher.offer(step)
        return step.status not in ACTIVE

    def _pass_on(self, step: Step, now: datetime) -> None:
        ended = [step]
        while ended:
            for dependant in ended.pop().dependants:
                if dependant.status is Status.PENDING:
                    dependant.unmet -= 1
                    if not dependant.unmet and self._consider(dependant, now):
                        ended.append(dependant)

    def _wait(self, step: Step, until: datetime) -> None:
        step.status, step.not_before = Status.RUNNING, until
        self._agenda.wake(step, until)

    def _stop_step(self, step: Step, cause: Cause, now: datetime) -> None:
        if step.stopping:
            return
        step.stopping = cause
        if step.on_worker:
            self._agenda.changes.stop.append(step)
        else:
            self.dispatcher.withdraw_step(step)
            self.finish(step, Outcome(cause), now)

    @staticmethod
    def _stop_message(step: Step) -> str | None:
        if step.stopping is Cause.CANCELLED:
            return None
        if step.plan.timeout and not step.run.stopping:
            return (
                f"The step timed out after {format_duration(step.plan.timeout)}. Raise its timeout if it needs longer."
            )
        return _run_timed_out(step.run)

    def _fail(self, step: Step, cause: Cause, error: str | None, now: datetime) -> None:
        status = Status.CANCELLED if cause is Cause.CANCELLED else Status.FAILED
        if step.polling and step.stopping:
            self._agenda.changes.abandon.append(step)
        step.error, step.cause = error, cause
        self._close_attempt(step, status, now)
        if (delay := self._retry_delay(step)) is None:
            self._settle(step, status, "", now)
            self._pass_on(step, now)
        else:
            step.status, step.not_before = Status.PENDING, now + delay
            step.reason = f"Waiting {format_duration(delay)} before attempt {len(step.attempts) + 1}" if delay else ""
            self._agenda.wake(step, step.not_before)

    @staticmethod
    def _retry_delay(step: Step) -> timedelta | None:
        plan = step.plan
        may_have_happened = step.cause in (Cause.INTERRUPTED, Cause.TIMED_OUT) and plan.if_interrupted == "ask"
        if step.run.stopping or may_have_happened or step.cause is Cause.OUTCOME_UNKNOWN:
            return None
        causes = [attempt.cause for attempt in step.attempts[step.first_attempt :]]
        repeats = min(causes.count(Cause.INTERRUPTED), MAX_REPEATS) if plan.if_interrupted == "repeat" else 0
        if step.cause is Cause.INTERRUPTED and repeats == causes.count(Cause.INTERRUPTED):
            return timedelta(0)
        tries = len(causes) - repeats
        return backoff(step.run.version.plan.retry_delay, tries, LONGEST_BACKOFF) if tries <= plan.retries else None

    @staticmethod
    def _close_attempt(step: Step, status: Status, now: datetime) -> None:
        attempt = step.attempts[-1]
        attempt.status, attempt.error, attempt.cause = status, step.error, step.cause
        attempt.ended = max(now, attempt.started)
        step.polling, step.deadline, step.stopping = False, None, None

    def _settle(self, step: Step, status: Status, reason: str, now: datetime) -> None:
        step.status, step.reason, step.not_before = status, reason, None
        step.ended = step.attempts[-1].ended if step.attempts else None
        step.run.unfinished -= 1
        self._agenda.changes.steps[step] = None

    def _end_if_done(self, run: Run, now: datetime) -> None:
        if run.unfinished or run.ended:
            return
        steps = run.steps
        failed = [step for step in steps if step.status is Status.FAILED]
        run.reason = ""
        if run.stopping is Cause.CANCELLED:
            run.status = Status.CANCELLED
        elif failed:
            others = f" (also failed: {', '.join(step.name for step in failed[1:6])})" if failed[1:] else ""
            run.status, run.error, run.cause = (
                Status.FAILED,
                f"{failed[0].name}: {failed[0].error}{others}",
                failed[0].cause,
            )
        elif run.stopping:
            run.status, run.error, run.cause = Status.FAILED, _run_timed_out(run), run.stopping
        elif any(step.status not in GOOD for step in steps):
            run.status = Status.CANCELLED  # one step of a cancelled run was retried
        elif all(step.status is Status.SKIPPED for step in steps):
            run.status, run.reason = Status.SKIPPED, steps[0].reason if steps else "Nothing to do"
        else:
            run.status = Status.SUCCEEDED
        counts = [step.rows for step in steps if step.plan.counts_rows and step.rows is not None]
        run.rows = sum(counts) if counts else None
        warnings = run.warnings + [f"{step.name}: {warning}" for step in steps for warning in step.warnings]
        run.warnings = list(dict.fromkeys(warnings))[:MAX_RUN_WARNINGS]
        self._on_end(run, now)


def _run_timed_out(run: Run) -> str:
    limit, grid = run.version.plan.timeout, run.job.workspace.limits.grid
    if grid and grid - GRID_MARGIN < limit:
        return (
            f"The run timed out: on a {format_duration(grid)} grid it must end within "
            f"{format_duration(grid - GRID_MARGIN)} of its tick. Split the job, or widen the grid."
        )
    return f"The run timed out after {format_duration(limit)}. Raise the job's timeout if it needs longer."
