"""Which ready step gets the next free worker."""

from collections import Counter, deque
from datetime import datetime

from tidemill.core.agenda import Agenda
from tidemill.core.records import Run, Step
from tidemill.core.states import Status

FOR_A_WORKER = "Waiting for a free worker"


class Dispatcher:
    def __init__(self, agenda: Agenda, workers: int) -> None:
        self._agenda = agenda
        self._workers = workers
        # In a cluster, how many of them serve each queue.
        self._queues: Counter[str] | None = None
        self._shared = False
        self.busy = 0
        self._queued: Counter[str] = Counter()
        self._in_use: Counter[tuple[int, str]] = Counter()
        # Runs take turns in this order. A run's steps are grouped by the queue and the connections that they need.
        self._ready: dict[Run, dict[tuple[str, ...], deque[Step]]] = {}

    def share_with(self, jobs: int) -> None:
        """Where there are other jobs, one run leaves a worker free: its steps might take hours."""
        self._shared = jobs > 1

    def staff(self, workers: int, queues: Counter[str]) -> None:
        self._workers, self._queues = workers, queues

    @property
    def is_crowded(self) -> bool:
        return len(self._ready) > self._workers

    def offer(self, step: Step) -> None:
        self._ready.setdefault(step.run, {}).setdefault(_needs(step), deque()).append(step)

    def withdraw(self, run: Run) -> None:
        self._ready.pop(run, None)

    def withdraw_step(self, step: Step) -> None:
        steps = self._ready.get(step.run, {}).get(_needs(step))
        if steps and step in steps:
            steps.remove(step)
            self._tidy(step)

    def take(self, now: datetime) -> Step | None:
        """A step of the run that holds the fewest workers. It holds one until it is released."""
        if self.busy >= self._workers > 0:  # with none at all, the steps are told so
            return None
        best: deque[Step] | None = None
        share = max(self._workers - (self._shared and self._workers > 2), 1)
        for run, groups in self._ready.items():
            if run.busy < (best[0].run.busy if best else share):
                best = next((steps for steps in groups.values() if self._may_start(steps)), best)
                if best and not best[0].run.busy:
                    break
        if not best:
            return None
        step = best.popleft()
        self._ready[step.run] = self._ready.pop(step.run)
        self._tidy(step)
        self.occupy(step, now)
        return step

    def occupy(self, step: Step, now: datetime) -> None:
        self._count(step, 1)
        step.run.busy_since = step.run.busy_since or now

    def release(self, step: Step, now: datetime) -> None:
        self._count(step, -1)
        run = step.run
        if not run.busy and run.busy_since:
            run.used += max(now, run.busy_since) - run.busy_since
            run.busy_since = None

    def _count(self, step: Step, change: int) -> None:
        step.on_worker = change > 0
        self.busy += change
        step.run.busy += change
        self._queued[step.plan.queue] += change
        for name in step.plan.connections:
            self._in_use[step.run.job.workspace.id, name] += change

    def _tidy(self, step: Step) -> None:
        groups = self._ready[step.run]
        if not groups[_needs(step)]:
            del groups[_needs(step)]
        if not groups:
            del self._ready[step.run]

    def _may_start(self, steps: deque[Step]) -> bool:
        workspace, queue = steps[0].run.job.workspace, steps[0].plan.queue
        if self._queues is not None and self._queued[queue] >= self._queues[queue]:
            self._explain(steps, FOR_A_WORKER if self._queues[queue] else f"No worker serves the queue {queue}")
            return False
        for name in steps[0].plan.connections:
            limit = workspace.limits.connections.get(name)
            if limit is not None and self._in_use[workspace.id, name] >= limit:
                self._explain(steps, f"Waiting for the connection {name}, which is at its limit of {limit}")
                return False
        return True

    def _explain(self, steps: deque[Step], reason: str) -> None:
        run, changes = steps[0].run, self._agenda.changes
        if run.status is Status.PENDING and run.reason != reason:
            run.reason = reason
            changes.runs[run] = None
        # Newest first, so that steps which have been told already cost nothing.
        for step in reversed(steps):
            if step.reason == reason:
                break
            step.reason = reason
            changes.steps[step] = None


def _needs(step: Step) -> tuple[str, ...]:
    return step.plan.queue, *step.plan.connections
