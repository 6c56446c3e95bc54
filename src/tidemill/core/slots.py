"""What becomes of each slot of a job: a run, or a record of why not."""

from collections import deque
from datetime import datetime, timedelta

from tidemill.core.agenda import Agenda
from tidemill.core.clock import GRACE, end_of_month, wall_time
from tidemill.core.cron import Schedule
from tidemill.core.records import Job, Run, Slots
from tidemill.core.states import JobState, Status, Trigger

# With `catch_up: all`; older slots are recorded as missed.
MAX_CATCH_UP = 1000
NOT_RUNNING = "the scheduler was not running"
WHY_IDLE = {
    JobState.PAUSED: "the job was paused",
    JobState.SUSPENDED: "the job was suspended",
    JobState.HELD: "the workspace was over its budget",
}


def interval_start(schedule: Schedule | None, succeeded: datetime | None, end: datetime) -> datetime:
    """A run covers the time since the slot before it or, without a schedule, since the last success."""
    return schedule.previous(end) if schedule else min(succeeded or end, end)


def new_run(agenda: Agenda, job: Job, trigger: Trigger, now: datetime, slot: datetime | None = None) -> Run:
    end = slot or now
    start = interval_start(job.schedule, job.succeeded, end)
    run = Run(agenda.new_run_id(), job, job.version, trigger, now, start, end, slot)
    agenda.changes.runs[run] = None
    return run


def follow_up(job: Job) -> Run | None:
    """The run into which further starts collapse."""
    return next((run for run in reversed(job.runs) if run.open and run.started is None), None)


class SlotKeeper:
    def __init__(self, agenda: Agenda, fires: bool) -> None:
        self._agenda = agenda
        self._fires = fires

    def settle(self, job: Job, now: datetime) -> None:
        standing = job.standing
        if job.idle and standing is not job.idle:
            self._end_idle(job, job.idle, now)
        if standing is not JobState.ACTIVE and not job.idle:
            job.idle = standing
            if standing is JobState.HELD:
                job.idle_until = end_of_month(job.workspace.month, job.workspace.limits.timezone)
            self._agenda.changes.jobs[job] = None
        if job.idle:
            self._keep_up(job, job.idle, now, now)
            if job.idle_until and job.idle_until > now:
                self._agenda.wake(job, job.idle_until)
        elif self._fires:
            if job.schedule != job.plan.schedule:
                self._fire(job, min(now, job.version.rescheduled), now)
                self._adopt(job, now)
            self._fire(job, now, now)
            self._agenda.wake(job, job.next_slot)

    def _end_idle(self, job: Job, idle: JobState, now: datetime) -> None:
        # The slot at the very turn of the month belongs to the new month.
        until = min(now, job.idle_until - timedelta(microseconds=1)) if job.idle_until else now
        self._keep_up(job, idle, until, now)
        self._pass_over_until(job, until, WHY_IDLE[idle], now)
        job.behind |= bool(job.owed_to)
        job.idle, job.idle_until, job.owed_to = None, None, ""
        self._agenda.changes.jobs[job] = None

    def _keep_up(self, job: Job, idle: JobState, until: datetime, now: datetime) -> None:
        """With edits to the schedule of a job that is not firing."""
        if job.schedule != job.plan.schedule:
            self._pass_over_until(job, min(until, job.version.rescheduled), WHY_IDLE[idle], now)
            self._adopt(job, until)

    def _adopt(self, job: Job, latest: datetime) -> None:
        """A new schedule counts from when it was saved."""
        job.schedule = job.plan.schedule
        self._move(job, min(job.version.rescheduled, latest))

    def _move(self, job: Job, until: datetime) -> None:
        job.slots_after = max(job.slots_after, until)
        job.next_slot = job.schedule.next(job.slots_after) if job.schedule else None
        self._agenda.changes.jobs[job] = None

    def _take(self, job: Job, until: datetime) -> list[datetime]:
        if not (job.schedule and job.next_slot and job.next_slot <= until):
            return []
        slots = [job.next_slot]
        if (later := job.schedule.next(job.next_slot)) and later <= until:
            slots += job.schedule.between(job.next_slot, until)
        self._move(job, slots[-1])
        return slots

    def _pass_over_until(self, job: Job, until: datetime, why: str, now: datetime) -> None:
        slots = self._take(job, until)
        job.behind |= bool(slots) and not (job.succeeded and job.succeeded >= slots[-1])
        self._pass_over(job, slots, why, now)

    def _fire(self, job: Job, until: datetime, now: datetime) -> None:
        if not (slots := self._take(job, until)):
            return
        catch_up = job.plan.catch_up
        keep = {"all": MAX_CATCH_UP, "latest": 1, "none": int(now - slots[-1] < GRACE)}[catch_up]
        missed, kept = slots[: max(len(slots) - keep, 0)], deque(slots, keep)
        if catch_up != "all" and kept and (waiting := follow_up(job)):
            self._pass_over(job, missed, NOT_RUNNING, now)
            self._pass_over(job, list(kept), f"run {waiting.id} was still waiting to start, and covers it", now)
            waiting.interval_end = max(waiting.interval_end, kept[-1])
            self._agenda.changes.runs[waiting] = None
            return
        passed = self._pass_over(job, missed, NOT_RUNNING, now)
        for slot in kept:
            trigger = Trigger.SCHEDULE if now - slot < GRACE and not missed else Trigger.CATCH_UP
            run = new_run(self._agenda, job, trigger, now, slot)
            run.open = catch_up != "all"
            if passed and catch_up == "latest":
                run.interval_start = passed.interval_start
            job.runs.append(run)
            self._agenda.changes.slots.append(Slots(run, slot, slot, 1))

    def _pass_over(self, job: Job, slots: list[datetime], why: str, now: datetime) -> Run | None:
        """One skipped run stands for the whole stretch, however long."""
        if not slots:
            return None
        run = new_run(self._agenda, job, Trigger.SCHEDULE, now, slots[0])
        first, last = (wall_time(slot, job.plan.timezone) for slot in (slots[0], slots[-1]))
        which = f"{len(slots)} slots, {first} to {last}" if slots[1:] else f"the slot {first}"
        run.status, run.reason, run.ended = Status.SKIPPED, f"Missed {which}: {why}", now
        run.interval_end = slots[-1]
        self._agenda.changes.slots.append(Slots(run, slots[0], slots[-1], len(slots)))
        return run
