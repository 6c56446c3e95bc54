"""Runs steps on remote workers. Their claims are in the database, so the steps outlive a term."""

import time
from collections import Counter
from datetime import datetime
from uuid import UUID

import msgspec
from django.db.models.functions import Now

from tidemill.core.board import Board
from tidemill.core.records import Changes, Outcome, Step
from tidemill.core.states import Cause
from tidemill.engine.cluster import broker
from tidemill.engine.cluster.setup import EMBEDDED
from tidemill.engine.intake import Intake
from tidemill.engine.messages import EVENTS, Done, Event
from tidemill.engine.orders import order_for
from tidemill.engine.waiter import Waiter
from tidemill.home import Home
from tidemill.store import claims
from tidemill.store.hosts import WORKER_LOST, live_hosts, live_workers
from tidemill.store.models import Claim, Host, Workspace
from tidemill.store.wakeup import wake

LOST = "The step was interrupted: its worker stopped answering."
OTHER_CODE = (
    "The workers of the queue {queue} refused this step: the Python and shell files in their project folder differ "
    "from those that were applied. Deploy the same files on {machines}, or run `tidemill apply` from theirs."
)
# For a deployment to reach the workers too.
CODE_PATIENCE = WORKER_LOST


class RemoteExecutor:
    busy = False

    def __init__(self, home: Home, board: Board, intake: Intake, waiter: Waiter, url: str) -> None:
        self._home, self._board, self._intake, self._waiter = home, board, intake, waiter
        self._publisher = broker.publisher(url)
        self._steps: dict[int, Step] = {}
        self._events: list[tuple[Step, Event]] = []
        self._offered: list[tuple[int, str]] = []
        self._roll_call_due = True
        self._trust()

    def take_over(self, cause: Cause, error: str, now: datetime) -> None:
        self._board.adopt(now)
        held = {(step.run.id, step.position): step for run in self._board.runs.values() for step in run.steps}
        for claim in Claim.objects.exclude(position=None).defer("order"):
            if (step := held.pop((claim.run, claim.position or 0), None)) and step.on_worker:
                self._steps[claim.id], step.stopping = step, Cause(claim.stopping) if claim.stopping else None
            else:
                claim.delete()
        for step in [step for step in held.values() if step.on_worker]:
            step.stopping = step.run.stopping
            self._events.append((step, Done(Outcome(cause, error))))

    def wait(self, until: float) -> None:
        while not (self._waiter.rung or self._events) and time.monotonic() < until:
            self._waiter.attend(until)

    def collect(self, now: datetime) -> list[tuple[Step, Event]]:
        for news in claims.take_news():
            if step := self._steps.pop(news.id, None) if news.done else self._steps.get(news.id):
                self._events += [(step, EVENTS.decode(event)) for event in news[1:] if isinstance(event, str)]
        if self._roll_call_due:
            self._roll_call_due = False
            self._call_roll(now)
        events, self._events = self._events, []
        return events

    def record(self, changes: Changes) -> None:
        wanted: list[tuple[Step | None, Claim]] = [(None, _claim(step, abandon=True)) for step in changes.abandon]
        for step in changes.start:
            if step.run.job.workspace.id in self._intake.embedded:
                self._events.append((step, Done(Outcome(Cause.ERROR, EMBEDDED))))
            else:
                wanted.append((step, _claim(step)))
        for number, (held, claim) in zip(claims.offer([claim for _, claim in wanted]), wanted, strict=True):
            self._offered.append((number, claim.queue))
            if held:
                self._steps[number] = held
        if stops := {number: step for number, step in self._steps.items() if step in changes.stop}:
            for number, step in stops.items():
                Claim.objects.filter(id=number).update(stopping=step.stopping)
            self._fail(claims.withdraw(stops), Outcome(Cause.INTERRUPTED))

    def act(self, changes: Changes) -> None:
        for number, queue in self._offered:
            self._publisher.publish(number, queue)
        self._offered.clear()
        if changes.stop:
            wake(self._home, "workers")

    def tidy(self) -> None:
        self._roll_call_due = self._waiter.rung = True

    def wind_down(self) -> None:
        pass

    def leave(self, now: datetime) -> None:
        pass

    def close(self) -> None:
        pass

    def _call_roll(self, now: datetime) -> None:
        workers, queues = live_workers(), Counter[str]()
        for worker in workers:
            queues.update(dict.fromkeys(worker.queues, worker.slots))
        self._board.staff(sum(worker.slots for worker in workers), queues)
        if not any(host.leads for host in live_hosts()):  # our own heartbeat is not getting through either
            self._trust()
        elif time.monotonic() >= self._trusting_until:
            self._give_up_lost({worker.id for worker in workers})
        self._refuse_other_code(workers)
        # On offer to nobody, a step would keep its place from the steps of other queues.
        unserved = [n for n, step in self._steps.items() if not (queues[step.plan.queue] or step.stopping)]
        for number in claims.withdraw(unserved) if unserved else ():
            self._board.take_back(self._steps.pop(number), now)

    def _trust(self) -> None:
        """The database may only just be back, and the workers have had no chance to be heard."""
        self._trusting_until = time.monotonic() + WORKER_LOST.total_seconds()

    def _give_up_lost(self, live: set[UUID]) -> None:
        holders = Claim.objects.exclude(host=None).values_list("host", flat=True).distinct()
        # A worker that joined a moment ago may hold a claim already.
        for host in {host for host in holders if host and host not in live} - {each.id for each in live_workers()}:
            self._fail(claims.give_up(host), Outcome(Cause.INTERRUPTED, LOST))

    def _refuse_other_code(self, workers: list[Host]) -> None:
        waiting = Claim.objects.filter(host=None, needs_code=True, offered__lt=Now() - CODE_PATIENCE)
        for number, queue in waiting.values_list("id", "queue"):
            serving = [worker for worker in workers if queue in worker.queues]
            applied = Workspace.objects.filter(from_files=True, code__in=[worker.code for worker in serving])
            if serving and not applied.exists():
                machines = ", ".join(sorted({worker.machine for worker in serving}))
                error = OTHER_CODE.format(queue=queue, machines=machines)
                self._fail(claims.withdraw([number]), Outcome(Cause.ERROR, error))

    def _fail(self, numbers: list[int], outcome: Outcome) -> None:
        self._events += [(self._steps.pop(number), Done(outcome)) for number in numbers if number in self._steps]


def _claim(step: Step, *, abandon: bool = False) -> Claim:
    return Claim(
        workspace=step.run.job.workspace.id,
        run=step.run.id,
        position=None if abandon else step.position,
        queue=step.plan.queue,
        order=msgspec.json.encode(order_for(step, abandon=abandon)).decode(),
        needs_code=step.plan.reaches_host,
    )
