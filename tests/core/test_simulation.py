"""Random graphs, clock jumps, edits and crashes, against the rules alone.

A crash keeps only what `Changes` said to store, so a change that the rules forget to note shows up here.
"""

import itertools
import random
from collections import Counter, defaultdict
from copy import deepcopy
from dataclasses import fields, replace
from datetime import timedelta

import pytest

from tests.support.board import Rehearsal
from tidemill.core.board import Board
from tidemill.core.flow import lay_out
from tidemill.core.plan import StepPlan
from tidemill.core.records import Job, Outcome, Run, Step
from tidemill.core.states import ACTIVE, GOOD, Cause, JobState, Trigger

CRONS = [None, None, "* * * * *", "*/7 * * * *", "0 * * * *", "30 2 * * *", "*/20 1-3 * * *"]
LINKS = {"workspace", "version", "job", "run", "plan", "steps", "runs", "dependants", "cleared"}
FORGOTTEN = {
    Job: {"wake", "next_slot", "removed", "id", "name"},
    Run: {"admitted", "tick", "deadline", "unfinished", "busy", "busy_since", "used"},
    Step: {"unmet", "on_worker", "deadline", "stopping"},
}


def stored(record):
    kept = [field.name for field in fields(record) if field.name not in LINKS | FORGOTTEN[type(record)]]
    return {
        name: deepcopy(value) if isinstance(value := getattr(record, name), list | dict) else value for name in kept
    }


class World(Rehearsal):
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.workers = self.random.choice([1, 2, 5])
        grid = self.random.choice([None, None, None, timedelta(minutes=15)])
        budget = self.random.choice([None, None, timedelta(hours=2)])
        start = self.random.choice(["2027-03-27T23:00Z", "2027-10-30T23:00Z", "2027-01-31T21:00Z"])
        super().__init__(start, self.workers, grid=grid, budget=budget, connections={"db": 1})
        self.disk = {"jobs": {}, "runs": {}, "steps": defaultdict(dict)}
        self.schedules = defaultdict(list)
        self.latest = self.now
        self.names = [f"j{number}" for number in range(self.random.randint(1, 6))]
        for name in self.names:
            self.edit(name)

    def edit(self, name, cron=...):
        pick = self.random.choice
        if self.now < self.latest:  # else the test could not say which schedule a slot belongs to
            return
        plan = [
            StepPlan(
                f"s{position}",
                needs=tuple(sorted(self.random.sample(range(position), min(position, pick([0, 1, 1, 2]))))),
                when=pick(["success"] * 4 + ["always", "failure"]),
                retries=pick([0, 0, 2]),
                timeout=pick([None, None, timedelta(minutes=2)]),
                connections=pick([(), (), ("db",)]),
                if_interrupted=pick(["repeat", "retry", "ask"]),
                skip=pick([None] * 9 + ["Nothing to do"]),
            )
            for position in range(self.random.randint(1, 5))
        ]
        earlier = self.names[: self.names.index(name)]
        job = self.save(
            name,
            pick(CRONS) if cron is ... else cron,
            steps=tuple(plan),
            timezone="Europe/Berlin",
            after=" ".join(other for other in earlier if self.random.random() < 0.3),
            upstream=tuple(other for other in earlier if self.random.random() < 0.2),
            catch_up=pick(["none", "latest", "latest", "all"]),
            timeout=timedelta(minutes=pick([10, 60])),
            is_source=pick([True, False]),
            stale=pick([None, None, None, "wait", "send", "skip"]),
        )
        self.disk["jobs"].setdefault(name, stored(job))
        self.schedules[name].append((self.now, job.plan.schedule))

    def advance(self):
        self.latest = max(self.latest, self.now)
        changes = super().advance()
        self.disk["jobs"] |= {job.name: stored(job) for job in changes.jobs}
        self.disk["runs"] |= {run.id: (run.job.name, run.version, stored(run)) for run in changes.runs}
        for step in changes.steps:
            if step.run.started:
                self.disk["steps"][step.run.id][step.position] = stored(step)
        for step in changes.start:
            assert not step.run.stopping
            assert not any(need.status in ACTIVE for need in step.needs)
            assert step.plan.when != "success" or all(need.status in GOOD for need in step.needs)
        assert len(self.working) == len(set(self.working)) <= self.workers
        assert sum(bool(step.plan.connections) for step in self.working) <= 1
        for job in self.jobs.values():
            assert sum(run.status == "running" for run in job.runs) <= 1
            assert all(run.reason for run in list(job.runs)[-3:] if run.status == "pending")
        return changes

    def crash(self):
        self.board = Board(self.workers, lambda: next(self.ids))
        self.working, self.stopped = [], []
        self.workspace = replace(self.workspace)
        for name, old in self.jobs.items():
            job = self.jobs[name] = Job(old.id, name, self.workspace, old.version, **deepcopy(self.disk["jobs"][name]))
            job.next_slot = job.schedule and job.schedule.next(job.slots_after)
        self.board.define(self.jobs.values())
        for number, (_, _, values) in sorted(self.disk["runs"].items()):
            if not values["ended"]:
                self.board.add(self.load(number))
        self.now += timedelta(minutes=self.random.choice([0, 0, 3, 90]))
        self.board.interrupt(Cause.INTERRUPTED, "interrupted", self.now)

    def load(self, number):
        name, version, values = self.disk["runs"][number]
        run = self.runs[number] = Run(job=self.jobs[name], version=version, **deepcopy(values))
        if run.started:
            lay_out(run)
            for position, saved in self.disk["steps"][number].items():
                for key, value in deepcopy(saved).items():
                    setattr(run.steps[position], key, value)
        return run

    def finish(self, step, outcome):
        self.working.remove(step)
        if step in self.stopped:
            self.stopped.remove(step)
            outcome = self.random.choice([outcome, Outcome(Cause.INTERRUPTED, "stopped")])
        self.board.finished(step, outcome, self.now)

    def act(self):
        pick, board = self.random.choice, self.board
        name = pick(self.names)
        match self.random.choices(
            ["finish", "wait", "jump", "edit", "crash", "hand", "pause"], [30, 12, 1, 1, 1, 5, 1]
        )[0]:
            case "finish" if self.working:
                causes = [Cause.ERROR, Cause.UNREACHABLE, Cause.INTERRUPTED]
                outcomes = [Outcome()] * 12 + [Outcome(wait=90), Outcome(skipped="Unchanged")]
                self.finish(
                    pick(self.working), deepcopy(pick(outcomes + [Outcome(cause, "broke") for cause in causes]))
                )
            case "wait":
                self.wait(f"{pick([1, 20, 60, 300])}s")
            case "jump":
                self.now += timedelta(minutes=pick([-30, -1, 10, 100]))
            case "edit":
                self.edit(name)
            case "crash":
                self.crash()
            case "pause":
                board.set_state(self.jobs[name], pick([JobState.PAUSED, JobState.ACTIVE, JobState.ACTIVE]))
            case "hand":
                failed = [run.id for run in self.runs.values() if run.status == "failed"]
                if (choice := pick(["run", "backfill", "cancel", "retry"])) == "cancel" and board.runs:
                    board.cancel(pick(list(board.runs.values())), self.now)
                elif choice == "retry" and failed:
                    board.retry(self.load(pick(failed)), pick([None, "s0"]), self.now)
                else:
                    self.request(name, Trigger.BACKFILL if choice == "backfill" else Trigger.MANUAL)
        self.advance()

    def wind_down(self):
        self.jump_to(self.latest + timedelta(seconds=1))
        self.limit(budget=None)
        for name in self.names:
            self.edit(name, cron=None)
            self.do("set_state", self.jobs[name], JobState.ACTIVE)
        for _ in range(20_000):
            if self.working:
                self.finish(self.working[0], Outcome())
            elif self.board.runs:
                assert self.board.agenda.next_wake, "a run waits for something that can never come"
                self.now = max(self.now, self.board.agenda.next_wake)
            else:
                return
            self.advance()
        raise AssertionError("the runs never end")


@pytest.mark.parametrize("seed", range(60))
def test_no_slot_twice_none_lost_no_step_early_and_every_run_ends(seed):
    world = World(seed)
    for _ in range(500):
        world.act()
    world.wind_down()

    for number, (_, _, run) in world.disk["runs"].items():
        assert run["ended"]
        assert run["status"] not in ACTIVE
        assert not any(step["status"] in ACTIVE for step in world.disk["steps"][number].values())
    for name, saves in world.schedules.items():
        expected = [
            slot
            for (saved, schedule), (replaced, _) in itertools.pairwise(saves)
            if schedule
            for slot in schedule.between(saved, replaced)
        ]
        stretches = [slots for slots in world.slots if slots.run.job.name == name]
        assert max(Counter(slots.first for slots in stretches).values(), default=1) == 1
        accounted = [slot for s in stretches for slot in expected if s.first <= slot <= s.last]
        assert sorted(accounted) == expected
        assert sum(slots.count for slots in stretches) == len(expected)
