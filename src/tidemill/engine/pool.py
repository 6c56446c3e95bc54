"""This machine's worker processes, as the scheduler or `tidemill worker` sees them."""

import os
import selectors
import signal
import socket
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from tidemill.connectors.workspace import Workspace
from tidemill.core.records import Outcome
from tidemill.core.states import Cause
from tidemill.engine.messages import EVENTS, KILL, STOP, Channel, Done, Enter, Event, Warm
from tidemill.engine.nurseries import Nurseries
from tidemill.engine.worker import attempt_log
from tidemill.home import Home
from tidemill.steps.order import WorkOrder

IDLE_SECONDS = 90
# How long an order waits for a busy worker before it gets a new one, which costs about as much.
PATIENCE = 0.012
# For an order that belongs to no step, such as telling another system to cancel.
ERRAND_SECONDS = 15
# For the running steps to stop their queries, when their pool closes.
STOP_SECONDS = 1.5
# Steps of any other kind get a worker that has Arrow loaded.
WITHOUT_DATA = ("python", "shell", "http")


@dataclass(eq=False)
class Handle[S]:
    number: int
    channel: Channel[Event]
    # Read here only when the worker has died, for its last words.
    output: int
    for_data: bool
    workspace: Workspace | None = None
    order: WorkOrder | None = None
    step: S | None = None
    # The run whose code it has loaded, and to which it now belongs.
    run: int | None = None
    # It serves the steps of any run, and so none that loads users' code.
    warm: bool = False
    leaving: bool = False
    stopped: bool = False
    since: float = field(default_factory=time.monotonic)


@dataclass(eq=False)
class Task[S]:
    step: S | None
    order: WorkOrder
    workspace: Workspace
    # The run to which its worker must belong, if any.
    run: int | None
    since: float = field(default_factory=time.monotonic)

    @property
    def for_data(self) -> bool:
        return self.order.kind not in WITHOUT_DATA

    def suits(self, worker: Handle[S]) -> bool:
        return worker.run == self.run if self.run else worker.warm and worker.for_data == self.for_data


class Pool[S]:
    """`S` is what its owner knows a step by."""

    def __init__(self, home: Home, selector: selectors.BaseSelector, mark: str) -> None:
        """The selector's keys carry a function to call when they are ready; news then collects in `events`."""
        self.events: list[tuple[S, Event]] = []
        self._selector = selector
        self._numbers = count(1)
        self._workers: dict[int, Handle[S]] = {}
        self._backlog: list[Task[S]] = []
        self._nurseries = Nurseries(home, selector, mark, self._bury)

    @property
    def busy(self) -> bool:
        return bool(self._backlog) or any(worker.order for worker in self._workers.values())

    def start(self, step: S | None, order: WorkOrder, workspace: Workspace) -> None:
        task = Task(step, order, workspace, order.run if order.own_worker else None)
        suited = [worker for worker in self._workers.values() if task.suits(worker) and not worker.leaving]
        if worker := next((worker for worker in suited if not worker.order), None):
            self._hand(task, worker)
        elif suited:
            self._backlog.append(task)
        else:
            self._hand_to_new(task)

    @property
    def patient_until(self) -> float | None:
        """When `grow` must be called, if any order is waiting for a busy worker."""
        return self._backlog[0].since + PATIENCE if self._backlog else None

    def grow(self) -> None:
        while (until := self.patient_until) and until <= time.monotonic():
            self._hand_to_new(self._backlog.pop(0))

    def stop(self, step: S) -> None:
        for task in [task for task in self._backlog if task.step is step]:
            self._backlog.remove(task)
            self.events.append((step, Done(Outcome(Cause.INTERRUPTED))))
        for worker in self._workers.values():
            if worker.step is step:
                self._dismiss(worker, STOP)

    @property
    def runs(self) -> set[int]:
        """Those that have an idle worker of their own."""
        return {worker.run for worker in self._idle() if worker.run}

    def release(self, run: int) -> None:
        for worker in self._idle():
            if worker.run == run:
                self._dismiss(worker, KILL)

    def keep_spare(self) -> None:
        if not any(map(_fresh, self._idle())):
            with suppress(OSError):
                self._fork(for_data=False).channel.send(Warm([]))

    def warm(self, kinds: set[str], workers: int) -> None:
        for for_data, own in ((True, kinds.difference(WITHOUT_DATA)), (False, kinds.intersection(WITHOUT_DATA))):
            wanted = workers if own else 0
            ready = [worker for worker in self._idle() if worker.warm and worker.for_data == for_data][:wanted]
            for worker in ready + [self._fork(for_data=for_data) for _ in range(wanted - len(ready))]:
                worker.warm, worker.since = True, time.monotonic()
                with suppress(OSError):
                    worker.channel.send(Warm(sorted(own)))

    def tidy(self) -> None:
        now = time.monotonic()
        spare = next(filter(_fresh, self._idle()), None)
        for worker in self._workers.values():
            limit = ERRAND_SECONDS if worker.order else IDLE_SECONDS
            if not (worker.step or worker.leaving or worker is spare) and now - worker.since > limit:
                self._dismiss(worker, KILL)
        self._nurseries.tidy()

    def close(self, seconds: float) -> None:
        """Gives the running steps so long to stop their queries, then ends every process."""
        self._backlog.clear()
        for worker in self._workers.values():
            self._dismiss(worker, STOP if worker.order else KILL)
        deadline = time.monotonic() + seconds
        while self.busy and (left := deadline - time.monotonic()) > 0:
            for key, _ in self._selector.select(left):
                key.data()
        self._nurseries.close()

    def _idle(self) -> list[Handle[S]]:
        return [worker for worker in self._workers.values() if not (worker.order or worker.leaving)]

    def _hand_to_new(self, task: Task[S]) -> None:
        spare = None if task.for_data else next(filter(_fresh, self._idle()), None)
        self._hand(task, spare or self._fork(for_data=task.for_data))

    def _hand(self, task: Task[S], worker: Handle[S]) -> None:
        worker.step, worker.order, worker.since = task.step, task.order, time.monotonic()
        worker.run, worker.warm = task.run, not task.run
        with suppress(OSError):  # if it has died, the nursery is about to say so
            if worker.workspace is not task.workspace:
                worker.workspace = task.workspace
                worker.channel.send(Enter(task.workspace))
            worker.channel.send(task.order)

    def _dismiss(self, worker: Handle[S], verb: bytes) -> None:
        worker.leaving = worker.stopped = True
        self._nurseries.tell(verb, worker.number)

    def _fork(self, *, for_data: bool) -> Handle[S]:
        ours, theirs = socket.socketpair()
        reader, writer = os.pipe()
        worker = Handle[S](next(self._numbers), Channel(ours, EVENTS), reader, for_data)
        self._workers[worker.number] = worker
        self._nurseries.fork(worker.number, for_data, theirs.fileno(), reader, writer)
        theirs.close()
        os.close(writer)
        self._selector.register(ours, selectors.EVENT_READ, lambda: self._hear(worker))
        return worker

    def _hear(self, worker: Handle[S]) -> bool:
        """Whether there may be more."""
        try:
            events = worker.channel.receive(socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except EOFError, OSError:
            if worker.number in self._workers:
                with suppress(KeyError):
                    self._selector.unregister(worker.channel.socket)
                self._dismiss(worker, STOP)
            return False
        for event in events:
            # What a step says as it is being stopped is no failure of its own; its end is reported with its worker's.
            if isinstance(event, Done) and worker.stopped and event.outcome.cause:
                continue
            if worker.step:
                self.events.append((worker.step, event))
            if isinstance(event, Done):
                worker.step, worker.order, worker.since = None, None, time.monotonic()
                if not event.reusable:
                    self._dismiss(worker, KILL)
                elif not worker.leaving and (task := next((t for t in self._backlog if t.suits(worker)), None)):
                    self._backlog.remove(task)
                    self._hand(task, worker)
        return True

    def _bury(self, number: int, code: int) -> None:
        worker = self._workers[number]
        worker.leaving = True
        while self._hear(worker):  # a result that it sent in time stands
            pass
        del self._workers[worker.number]
        with suppress(KeyError):
            self._selector.unregister(worker.channel.socket)
        worker.channel.socket.close()
        if worker.step and worker.order and worker.workspace:
            log = attempt_log(worker.order, worker.workspace)
            os.set_blocking(worker.output, False)
            with suppress(BlockingIOError):
                if last_words := os.read(worker.output, 1 << 20).decode(errors="replace").rstrip():
                    log.write("OUT", last_words)
            log.close()
            self.events.append((worker.step, Done(_death(code))))
        os.close(worker.output)


def _fresh(worker: Handle[Any]) -> bool:
    return worker.run is None and not worker.warm


def _death(code: int) -> Outcome:
    if code in (-signal.SIGKILL, -signal.SIGTERM):
        return Outcome(Cause.INTERRUPTED, "The step was interrupted: its process was killed, or ran out of memory.")
    how = f"exited with status {code}" if code >= 0 else f"crashed ({signal.strsignal(-code)})"
    return Outcome(Cause.INTERRUPTED, f"The step was interrupted: its process {how}. Its log may say more.")
