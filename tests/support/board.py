"""Drives the scheduler's rules by hand: a board, a clock that the test moves, and no processes."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count

from tidemill.core.board import Board
from tidemill.core.cron import Schedule
from tidemill.core.durations import parse_duration
from tidemill.core.plan import Limits, Plan, StepPlan, Version
from tidemill.core.records import Job, Outcome, Workspace
from tidemill.core.slots import follow_up, new_run
from tidemill.core.states import Cause, Trigger


def at(text):
    return datetime.fromisoformat(f"2027-01-04T{text}Z" if len(text) <= 8 else text)


def steps(**needs):
    """Each value is the names needed, or a dict of options with those under `needs`."""
    names, plans = list(needs), []
    for name, options in needs.items():
        options = dict(options) if isinstance(options, dict) else {"needs": options}
        positions = tuple(names.index(need) for need in options.pop("needs", "").split())
        plans.append(StepPlan(name, needs=positions, **options))
    return tuple(plans)


class Rehearsal:
    def __init__(self, now="08:59", workers=8, only=None, **limits):
        self.now = at(now)
        self.ids = count(1)
        self.board = Board(workers, lambda: next(self.ids), only)
        self.workspace = Workspace(1, Limits(**limits))
        self.jobs, self.runs, self.slots, self.notices, self.abandoned = {}, {}, [], [], []
        self.working, self.stopped = [], []

    def save(self, name, cron=None, **options):
        schedule = Schedule(cron, options.get("timezone", "UTC")) if cron else None
        options = {"steps": steps(only=""), "schedule": schedule, **options}
        if "after" in options:
            options["after"] = tuple(options["after"].split())
        version = Version(next(self.ids), self.now, Plan(**options))
        if job := self.jobs.get(name):
            job.version = version
        else:
            job = self.jobs[name] = Job(len(self.jobs) + 1, name, self.workspace, version, self.now, schedule)
            job.next_slot = schedule and schedule.next(self.now)
        self.board.define([job])
        self.advance()
        return job

    def limit(self, **limits):
        self.workspace.limits = replace(self.workspace.limits, **limits)
        self.board.define([])
        self.advance()

    def advance(self):
        self.board.advance(self.now)
        changes = self.board.agenda.take_changes()
        self.runs |= {run.id: run for run in changes.runs}
        self.slots += changes.slots
        self.notices += [notice.kind for notice in changes.notices]
        self.working += changes.start
        self.stopped += changes.stop
        self.abandoned += changes.abandon
        return changes

    def go_to(self, time):
        """Time passes with the scheduler awake."""
        end = at(time) if isinstance(time, str) else time
        while (wake := self.board.agenda.next_wake) and wake <= end:
            self.now = max(self.now, wake)
            self.advance()
        self.jump_to(end)

    def wait(self, duration):
        self.go_to(self.now + parse_duration(duration))

    def jump_to(self, time):
        """Time passes without it."""
        self.now = at(time) if isinstance(time, str) else time
        self.advance()

    def request(self, name, trigger=Trigger.MANUAL, slot=None, **fields):
        job = self.jobs[name]
        if trigger is Trigger.MANUAL and not fields and (run := follow_up(job)):
            self.board.hasten(run)
        else:
            run = new_run(self.board.agenda, job, trigger, self.now, slot and at(slot))
            run.open = trigger is Trigger.MANUAL
            for key, value in fields.items():
                setattr(run, key, value)
            self.board.add(run)
        self.advance()
        return run

    def end(self, name, cause=None, **outcome):
        """Ends the working step named job or job.step."""
        step = next(s for s in self.working if name in (s.run.job.name, f"{s.run.job.name}.{s.name}"))
        self.working.remove(step)
        self.now += timedelta(milliseconds=1)
        self.board.finished(step, Outcome(cause, cause and "it broke", **outcome), self.now)
        self.advance()
        return step

    def fail(self, name, cause=Cause.ERROR):
        return self.end(name, cause)

    def do(self, action, *arguments):
        getattr(self.board, action)(*arguments)
        self.advance()

    @property
    def busy(self):
        return sorted(step.run.job.name + ("" if step.name == "only" else f".{step.name}") for step in self.working)

    def history(self, name):
        return [run for _, run in sorted(self.runs.items()) if run.job.name == name]
