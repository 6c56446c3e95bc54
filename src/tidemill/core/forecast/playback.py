"""One possible future: a board of its own, a clock that jumps from event to event, and steps that only take time."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from heapq import heappop, heappush
from itertools import count
from random import Random

from tidemill.core.board import Board
from tidemill.core.forecast.history import History, Script, Try
from tidemill.core.forecast.scene import Scene, clone, clone_run, skip_to
from tidemill.core.records import Job, Outcome, Run, Step
from tidemill.core.states import BY_HAND, Cause, Status

# Above any real run's id.
FIRST_ID = 1 << 62


class Playback:
    def __init__(self, scene: Scene, cast: Iterable[Job], begin: datetime, chance: Random | float) -> None:
        """With a share for `chance`, nothing is random and nothing fails: each run is at that quantile."""
        self.now = begin
        self.steps_played = 0
        self.jobs = clone(cast)
        # In the order in which they ended.
        self.ended: list[Run] = []
        self._scene, self._chance = scene, chance
        self._histories = {twin: scene.history(job) for job, twin in self.jobs.items()}
        # A run that someone has just started or retried is given its chance.
        self._stuck = {
            twin
            for job, twin in self.jobs.items()
            if scene.is_stuck(job) and not any(run.retried or run.trigger in BY_HAND for run in job.runs)
        }
        self._scripts: dict[Run, Script] = {}
        self._ends: list[tuple[datetime, int, Step, int, Outcome]] = []
        self._order = count()
        if begin > scene.now:
            skip_to(begin, scene, self.jobs)
        self.board = Board(scene.workers, count(FIRST_ID).__next__)
        self.board.define(self.jobs.values())
        runs = [clone_run(run, twin) for job, twin in self.jobs.items() for run in job.runs if begin == scene.now]
        for run in runs:
            self.board.add(run)
        self.board.adopt(begin)
        for step in [step for run in runs for step in run.steps if step.on_worker]:
            self._carry_on(step)

    def retry(self, job: Job, failed: Run) -> None:
        twin = self.jobs[job]
        self._stuck.discard(twin)
        run = clone_run(failed, twin)
        if job.next_slot and job.next_slot <= self.now:
            # By then a later slot has failed too, and that is the run that a person retries.
            run.interval_end = self.now
        self.board.retry(run, None, self.now)

    def play(self, until: datetime, done: Callable[[], bool] = lambda: False, most_steps: int = 5000) -> None:
        while self.steps_played < most_steps:
            self._scene.pause()
            self.board.advance(self.now)
            changes = self.board.agenda.take_changes()
            self.ended += changes.ended
            for step in changes.start:
                self._start(step)
            for step in changes.stop:
                self._end(step, 0, Outcome(Cause.INTERRUPTED))
            if done():
                return
            times = [time for time in (self.board.agenda.next_wake, self._ends and self._ends[0][0]) if time]
            if not times or min(times) > until:
                self.now = max(self.now, until)
                return
            self.now = max(self.now, min(times))
            while self._ends and self._ends[0][0] <= self.now:
                _, _, step, attempt, outcome = heappop(self._ends)
                if step.on_worker and attempt == len(step.attempts):
                    self.board.finished(step, outcome, self.now)

    def rest(self, but: Iterable[Job], until: datetime) -> None:
        """Spares playing the slots of healthy jobs while a delivery waits for one that is not."""
        for job in set(self.jobs.values()).difference(but):
            if job.schedule and job.next_slot and job.next_slot < until:
                job.slots_after, job.next_slot = until, job.schedule.next(until)

    def _start(self, step: Step) -> None:
        run, history = step.run, self._histories[step.run.job]
        if run.job in self._stuck:
            return self._end(step, 1, Outcome(Cause.ERROR))
        if not history.enough:
            return self._end(step, 0, Outcome())
        if run not in self._scripts:
            self._scripts[run] = self._draw(run, history)
        past, stretch = self._scripts[run]
        tries = past.tries.get(step.name) or [Try(history.usual(step.name) or 0)]
        played = tries[min(len(step.attempts) - step.first_attempt, len(tries)) - 1]
        if not isinstance(self._chance, Random):
            played = tries[-1]
        return self._end(step, played.seconds * stretch, Outcome(Cause.ERROR if played.failed else None))

    def _draw(self, run: Run, history: History) -> Script:
        if not isinstance(self._chance, Random):
            return history.quantile(self.now, self._chance)
        # The question is when it arrives once what has failed is put right, not whether anyone does that.
        mending = run.job.last_status is Status.FAILED or run.retried is not None
        return history.draw(self.now, self._chance, succeeds=mending)

    def _carry_on(self, step: Step) -> None:
        """A step that is under way ends like those that had not ended by this time."""
        chance = self._chance.random() if isinstance(self._chance, Random) else self._chance
        elapsed = max((self.now - step.attempts[-1].started).total_seconds(), 0)
        longer = self._histories[step.run.job].lasting(step.name, elapsed, self.now)
        if (index := int(chance * (len(longer) + 1))) < len(longer):
            self._scripts.setdefault(step.run, longer[index])
            total = longer[index].seconds(step.name)
        else:  # beyond all that has been seen: the longer it has run, the longer it will
            known = max([elapsed, *(script.seconds(step.name) for script in longer)])
            total = known * ((1 - chance) * (len(longer) + 1)) ** (-1 / 3)
        self._end(step, min(total - elapsed, 30 * 86400), Outcome())

    def _end(self, step: Step, seconds: float, outcome: Outcome) -> None:
        self.steps_played += 1
        end = self.now + timedelta(seconds=seconds)
        heappush(self._ends, (end, next(self._order), step, len(step.attempts), outcome))
