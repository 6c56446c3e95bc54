"""A local worker: it runs one step at a time, in a process that can be killed."""

import os
import resource
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import msgspec

from tidemill.connectors.workspace import Workspace
from tidemill.engine.capture import Capture
from tidemill.engine.messages import ORDERS, Channel, Done, Enter, Progress, Started
from tidemill.engine.processes import adopt_orphans, is_childless, kill_marked
from tidemill.home import WORKER_MARK
from tidemill.spec.steps import step_kinds
from tidemill.steps.attempt import perform
from tidemill.steps.context import Context
from tidemill.steps.log import Log
from tidemill.steps.order import WorkOrder
from tidemill.steps.python import forget_project
from tidemill.steps.shared_log import SharedLog
from tidemill.storage import storage_of

PROGRESS_EVERY = 0.25
LONG = 0.5
# In the units of ru_maxrss. A worker that has once been this large gives its memory back by leaving.
LARGEST = 512 * (1 << 20 if sys.platform == "darwin" else 1 << 10)


class Worker:
    def __init__(self, channel: int, output: int, lifeline: int) -> None:
        """`output` is the end of the pipe that this process's standard output and error go to."""
        os.set_inheritable(channel, False)
        os.set_inheritable(output, False)
        self._channel = Channel(socket.socket(fileno=channel), ORDERS)
        self._capture = Capture(output)
        self._lifeline = lifeline
        self._workspace: Workspace | None = None
        self._context: Context | None = None
        self._progress_at = 0.0
        self._mark = os.environ[WORKER_MARK]

    def serve(self) -> None:
        signals, bell = os.pipe()
        os.set_blocking(bell, False)
        # The watcher thread answers it, even while the step is stuck in a call that never returns.
        signal.set_wakeup_fd(bell)
        signal.signal(signal.SIGTERM, lambda *_: None)
        os.register_at_fork(after_in_child=_restore_signals)
        threading.Thread(target=self._watch, args=(signals,), daemon=True).start()
        with suppress(EOFError, ConnectionError):
            while True:
                for message in self._channel.receive():
                    if isinstance(message, Enter):
                        self._workspace = message.workspace
                    elif isinstance(message, WorkOrder):
                        assert self._workspace
                        self._channel.send(Started(datetime.now(UTC)))
                        self._channel.send(self._work(message, self._workspace))
                    elif message.kinds:
                        load(message.kinds)
                    else:
                        self._practise()

    def log(self, level: str, text: str) -> None:
        self._capture.write(level, text)

    def progress(self, text: str, rows: int | None, fraction: float | None) -> None:
        if self._workspace and self._context and (now := time.monotonic()) >= self._progress_at:
            self._progress_at = now + PROGRESS_EVERY
            self._channel.send(Progress(self._workspace.mask(text), rows, fraction))

    def _practise(self) -> None:
        """Takes a Python step's path once, since a fresh fork has to copy each page of memory on it."""
        now, step = datetime.now(UTC), {"python": "tidemill.steps.python:practise"}
        order = WorkOrder(0, "", 0, "", "", 0, 0, "python", step, "UTC", now, now, now)
        workspace = Workspace(0, "", 0, "UTC", str(Path.cwd()), {}, {}, [])
        for message in (Enter(workspace), order):
            ORDERS.decode(msgspec.json.encode(message))
        msgspec.json.encode([Started(now), self._work(order, workspace)])
        forget_project()

    def _work(self, order: WorkOrder, workspace: Workspace) -> Done:
        self._capture.begin(attempt_log(order, workspace, resumed=order.resume is not None))
        self._context, self._progress_at = Context(order, workspace, self), 0
        before, pid, began = _surroundings(), os.getpid(), time.monotonic()
        kind = step_kinds[order.kind]
        adopting = kind.in_children and adopt_orphans(True)
        outcome, extracts = perform(self._context)
        if os.getpid() != pid:  # the step forked, and its child came back here
            os._exit(0)
        self._context = None
        self._capture.end()
        if adopting:
            tidy = is_childless() and adopt_orphans(False)
        else:
            tidy = not kind.reaches_host or (order.kind == "python" and not outcome.cause and _surroundings() == before)
        if time.monotonic() - began > LONG and (arrow := sys.modules.get("pyarrow")):
            arrow.default_memory_pool().release_unused()  # the next step may be the warehouse's turn to need it
        small = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < LARGEST
        return Done(outcome, extracts, reusable=tidy and small)

    def _watch(self, signals: int) -> None:
        while True:
            ready = select.select([self._capture.pipe, signals, self._lifeline], [], [])[0]
            if self._capture.pipe in ready:
                self._capture.drain()
            if self._lifeline in ready:
                kill_marked(self._mark.__eq__)
                os.killpg(0, signal.SIGKILL)
            if signals in ready and signal.SIGTERM in os.read(signals, 64):
                try:
                    if context := self._context:
                        context.stop()
                    self._capture.end()
                finally:
                    os.killpg(0, signal.SIGKILL)


def load(kinds: Iterable[str]) -> None:
    for kind in kinds:
        step_kinds[kind].model_rebuild()
        resolve_name(step_kinds[kind].runner)


def attempt_log(order: WorkOrder, workspace: Workspace, *, resumed: bool = False) -> Log:
    path = partial(workspace.home.log, order.job_id, order.run, order.position, order.attempt)
    if (storage := storage_of(workspace.home)).shared:
        return SharedLog(storage, path(), workspace.mask, resumed=resumed)
    return Log(path, workspace.mask)


def _surroundings() -> object:
    """What a Python step might leave changed for the next one."""
    # Copying the public mapping would decode every variable, and take longer than the rest of a small step.
    return dict(vars(os.environ)["_data"]), threading.active_count()


def _restore_signals() -> None:
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
