"""Backtests the forecast on simulated months. Usage: forecast.py [FIRST_SEED [WORLDS]]

Each world is a random pipeline on the scheduler's real rules, with skewed durations, weekday patterns, growth,
failures, retries by hand and too few workers. The forecast sees only the runs that have ended. It is asked once
for each arrival, at a random moment from two hours before the delivery's slot until it arrives.
Seeds 0 to 99 were used while writing the forecast; the default ones were not.
"""

import math
import sys
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from heapq import heappop, heappush
from itertools import count
from random import Random
from statistics import fmean, median

from tidemill.core.board import Board
from tidemill.core.cron import Schedule
from tidemill.core.forecast.estimate import forecast
from tidemill.core.forecast.history import History, PastRun, Try
from tidemill.core.forecast.scene import Scene
from tidemill.core.plan import Limits, Plan, StepPlan, Version
from tidemill.core.records import Job, Outcome, Workspace
from tidemill.core.states import GOOD, Cause, Status

START = datetime(2027, 1, 4, tzinfo=UTC)
WARM_DAYS, SCORED_DAYS, KEPT_RUNS = 35, 28, 200
MINUTE = timedelta(minutes=1)
# How often the forecast is consulted for alarms, from two hours before a slot.
ALARMS_EVERY = 30 * MINUTE


class World:
    def __init__(self, seed):
        self.random, self.now, self.order = Random(seed), START, count(1)
        self.workers = self.random.choice([3, 4, 6])
        self.board = Board(self.workers, lambda: next(self.order))
        self.workspace = Workspace(1, Limits(connections={"db": 2}))
        self.jobs, self.nature, self.luck, self.events = {}, {}, {}, []
        self.past, self.histories, self.failed = defaultdict(list), {}, {}
        self.deliveries, self.upsets = defaultdict(list), []
        self.asked, self.alarms = {}, {}
        self.build()

    def add(self, name, minutes, steps, cron=None, **plan):
        random, schedule = self.random, cron and Schedule(cron, "UTC")
        retries, uses = random.choice([0, 1, 2]), ("db",) if plan.get("is_source") and random.random() < 0.5 else ()
        steps = tuple(
            StepPlan(f"s{n}", needs=(n - 1,) * bool(n), retries=retries, connections=uses) for n in range(steps)
        )
        plan = Plan(
            steps, schedule=schedule, timeout=timedelta(hours=6), retry_delay=2 * MINUTE, suspend_after=0, **plan
        )
        job = self.jobs[name] = Job(len(self.jobs) + 1, name, self.workspace, Version(1, START, plan), START, schedule)
        job.next_slot = schedule and schedule.next(START)
        self.nature[job] = {
            "seconds": minutes * 60 / len(steps),
            "spread": random.uniform(0.1, 0.35),
            "weekdays": [random.uniform(1, 1.8), 1, 1, 1, 1, *[random.uniform(0.5, 1)] * 2],
            "growth": random.uniform(0, 0.006),
            "failure": 0.002 if plan.stale else random.uniform(0, 0.02),
        }

    def build(self):
        random, hour = self.random, self.random.randint(5, 7)
        syncs = [f"sync{n}" for n in range(random.randint(3, 5))]
        for name in syncs:
            cron = random.choice([f"0 {hour} * * *", f"30 {hour} * * *", f"0 {hour % 3}-23/3 * * *"])
            self.add(name, random.uniform(5, 40), 2, cron, is_source=True)
        marts = [f"mart{n}" for n in range(3)]
        for name in marts:
            self.add(name, random.uniform(5, 25), 2, after=tuple(random.sample(syncs, 2)))
        for number in range(3):
            cron, due = f"{random.choice([0, 15, 30])} {hour + 1} * * *", random.choice([30, 45, 60, 90]) * MINUTE
            self.add(f"report{number}", random.uniform(1, 5), 2, cron, upstream=(marts[number],), stale="wait", due=due)
        for number in range(2):
            self.add(f"other{number}", random.uniform(10, 40), 1, f"{random.choice([0, 20])} {hour},{hour + 1} * * *")
        self.board.define(self.jobs.values())

    def at(self, time, action):
        heappush(self.events, (time, next(self.order), action))

    def start(self, step):
        random, nature, run = self.random, self.nature[step.run.job], step.run
        if run not in self.luck:
            slow = random.uniform(2, 4) if random.random() < 0.04 else 1
            self.luck[run] = slow * random.lognormvariate(0, nature["spread"]), random.random() < nature["failure"]
            self.upsets += [(self.now, run.job)] * (slow > 1)
        stretch, doomed = self.luck[run]
        seconds = nature["seconds"] * stretch * random.lognormvariate(0, 0.1) * nature["weekdays"][self.now.weekday()]
        seconds *= math.exp(nature["growth"] * (self.now - START).days)
        fails = (doomed and not run.retried) or random.random() < nature["failure"]
        self.upsets += [(self.now, run.job)] * fails
        outcome, attempt = Outcome(Cause.ERROR if fails else None), len(step.attempts)
        self.at(
            self.now + timedelta(seconds=seconds * (random.random() if fails else 1)),
            lambda: self.end(step, attempt, outcome),
        )

    def end(self, step, attempt, outcome):
        if step.on_worker and len(step.attempts) == attempt:
            self.board.finished(step, outcome, self.now)

    def record(self, run):
        if run.started and not run.retried:
            tries = {
                step.name: [
                    Try((a.ended - a.started).total_seconds(), a.status is Status.FAILED) for a in step.attempts
                ]
                for step in run.steps
                if step.attempts
            }
            self.past[run.job].append(PastRun(run.started, run.status in GOOD, tries))
            self.histories.pop(run.job, None)
        if run.status is Status.FAILED and run.started:
            self.failed[run.job] = run
            if self.random.random() < 0.5:  # someone is on call
                self.at(self.now + self.random.uniform(10, 180) * MINUTE, lambda: self.retry(run))
        if run.job.plan.stale and run.slot and (run.started or run.error):
            self.deliveries[run.job].append((run.slot, run.started, run.ended if run.status in GOOD else None))

    def retry(self, run):
        if run.job.last_run == run.id and run.status is Status.FAILED and not run.job.runs and not run.job.plan.stale:
            self.board.retry(run, None, self.now)

    def history(self, job):
        if job not in self.histories:
            self.histories[job] = History(self.past[job][-KEPT_RUNS:], "UTC")
        return self.histories[job]

    def ask(self, job, slot):
        """None if that slot's delivery is over."""
        if (self.deliveries[job] and self.deliveries[job][-1][0] >= slot) or (job.runs and job.runs[0].slot != slot):
            return None
        answer = forecast(Scene(self.now, list(self.jobs.values()), self.workers, self.history), job)
        arrived = [(slot, started, ended) for slot, started, ended in self.deliveries[job] if ended]
        own = slot + fmean((ended - started) / MINUTE for _, started, ended in arrived) * MINUTE
        recent = slot + fmean((ended - slot) / MINUTE for slot, _, ended in arrived[-10:]) * MINUTE
        self.asked.setdefault((job, slot), []).append((answer, own, recent))
        if answer.at_risk and self.now < slot + job.plan.due:
            self.alarms.setdefault((job, slot), self.now)
        self.at(self.now + ALARMS_EVERY, lambda: self.ask(job, slot))
        return answer

    def run(self):
        end = START + timedelta(days=WARM_DAYS + SCORED_DAYS)
        for job in self.jobs.values():
            for slot in (
                job.schedule.between(START + timedelta(days=WARM_DAYS), end - timedelta(days=1))
                if job.plan.stale
                else ()
            ):
                first = slot - 120 * MINUTE + self.random.random() * ALARMS_EVERY
                self.at(first, lambda job=job, slot=slot: self.ask(job, slot))
        while self.now < end:
            self.board.advance(self.now)
            changes = self.board.agenda.take_changes()
            for step in changes.start:
                self.start(step)
            for step in changes.stop:
                self.at(self.now, lambda step=step: self.end(step, len(step.attempts), Outcome(Cause.INTERRUPTED)))
            for run in changes.ended:
                self.record(run)
            self.now = min(self.board.agenda.next_wake, self.events[0][0] if self.events else end)
            if self.events and self.events[0][0] <= self.now:
                heappop(self.events)[2]()
        return self

    def cases(self):
        for job, deliveries in self.deliveries.items():
            upstream = self.board.family.all_upstream(job)
            for slot, _, arrival in deliveries:
                if (job, slot) in self.asked:
                    until = arrival or slot + timedelta(days=1)
                    upset = any(other in upstream and slot - 180 * MINUTE <= at <= until for at, other in self.upsets)
                    answer, own, recent = self.random.choice(self.asked[job, slot])
                    yield {
                        **{"arrival": arrival, "due": slot + job.plan.due, "alarm": self.alarms.get((job, slot))},
                        **{"answer": answer, "forecast": answer.expected, "own": own, "recent": recent, "upset": upset},
                    }


def score(cases):
    known = [case for case in cases if case["arrival"] and case["forecast"]]
    late = [case for case in cases if not case["arrival"] or case["arrival"] > case["due"]]
    flagged, alarms = [case for case in late if case["alarm"]], [case for case in cases if case["alarm"]]

    def errors(among):
        return {
            rule: round(median(abs(c[rule] - c["arrival"]) / MINUTE for c in among), 1)
            for rule in ("forecast", "own", "recent")
        }

    return {
        "deliveries": len(cases),
        "never arrived": sum(not case["arrival"] for case in cases),
        "arrived, but had no estimate": sum(bool(case["arrival"]) for case in cases) - len(known),
        "share within the 80% range": round(
            fmean(c["answer"].earliest <= c["arrival"] <= c["answer"].latest for c in known), 3
        ),
        "median error, minutes": errors(known),
        "the same, on days with a failure or a slow run": errors([case for case in known if case["upset"]]),
        "late": len(late),
        "late, and flagged before they were due": len(flagged),
        "median warning, minutes": round(median([(c["due"] - c["alarm"]) / MINUTE for c in flagged] or [0])),
        "alarms": len(alarms),
        "false alarms": len(alarms) - len(flagged),
    }


if __name__ == "__main__":
    first, worlds = (int(text) for text in (*sys.argv[1:], *["1000", "10"][len(sys.argv) - 1 :]))
    for name, value in score(
        [case for seed in range(first, first + worlds) for case in World(seed).run().cases()]
    ).items():
        print(f"{name}: {value}")
