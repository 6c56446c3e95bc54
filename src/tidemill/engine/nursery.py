"""The parent of the local workers: a small, warm process that forks one in a millisecond or two.

It ends each worker's process tree with the worker, and all of them when the scheduler goes. For steps that work
with data it branches into a second nursery, so that their libraries are loaded once and their memory is shared.
"""

import gc
import os
import select
import signal
import socket
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import NoReturn

from tidemill.engine.messages import BRANCH, EXITED, FORK, NOTE, STOP
from tidemill.engine.processes import kill_marked, signal_group
from tidemill.engine.worker import Worker, load
from tidemill.home import WORKER_MARK
from tidemill.spec.steps import step_kinds
from tidemill.storage import preload

# Between asking a step to stop and killing it.
GRACE = 0.5
# A search for strays reads every process's environment, so one serves all the workers that left meanwhile.
SWEEP_EVERY = 0.2
DATA_KINDS = ("sql", "cache", "fetch", "transfer")
DATA_MODULES = ("tidemill.connectors.embedded", "sqlglot.dialects.duckdb")


class Nursery:
    def __init__(self, scheduler: socket.socket) -> None:
        self._scheduler = scheduler
        self._mark = os.environ[WORKER_MARK]
        self._pids: dict[int, int] = {}
        self._deadlines: dict[int, float] = {}
        # Workers told to go while they had no step.
        self._retired: set[int] = set()
        self._unswept: set[str] = set()
        self._sweep_at = 0.0
        # Workers watch the first end, and know from its closing that this process is gone.
        self._lifeline = os.pipe()
        self._signals = os.pipe()

    def serve(self) -> None:
        os.set_blocking(self._signals[1], False)
        signal.set_wakeup_fd(self._signals[1], warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        try:
            with suppress(EOFError, ConnectionError):
                while True:
                    self._turn()
        finally:
            for pid in self._pids.values():
                signal_group(pid, signal.SIGKILL)
            kill_marked(lambda mark: mark.startswith(self._mark))
            for pid in self._pids.values():
                os.waitpid(pid, 0)

    def _turn(self) -> None:
        times = [*self._deadlines.values(), *([self._sweep_at] if self._unswept else [])]
        timeout = max(min(times) - time.monotonic(), 0) if times else None
        ready = select.select([self._scheduler.fileno(), self._signals[0]], [], [], timeout)[0]
        if self._scheduler.fileno() in ready:
            self._obey()
        if self._signals[0] in ready:
            os.read(self._signals[0], 4096)
            self._reap()
        now = time.monotonic()
        for number in [number for number, deadline in self._deadlines.items() if deadline <= now]:
            del self._deadlines[number]
            signal_group(self._pids[number], signal.SIGKILL)
        if self._unswept and self._sweep_at <= now:
            self._sweep()

    def _obey(self) -> None:
        note, descriptors, _, _ = socket.recv_fds(self._scheduler, NOTE.size, 3)
        if not note:
            raise EOFError
        verb, number, _ = NOTE.unpack(note)
        if verb in (FORK, BRANCH):
            if not (pid := os.fork()):
                self._become(number, partial(self._work if verb == FORK else self._branch, *descriptors))
            self._pids[number] = pid
            with suppress(OSError):  # from both sides, so that the group exists before anyone signals it
                os.setpgid(pid, pid)
            for descriptor in descriptors:
                os.close(descriptor)
        elif number in self._pids:
            signal_group(self._pids[number], signal.SIGTERM if verb == STOP else signal.SIGKILL)
            self._deadlines.setdefault(number, time.monotonic() + GRACE)
            if verb != STOP:
                self._retired.add(number)

    def _become(self, number: int, role: Callable[[], None]) -> NoReturn:
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for descriptor in (self._scheduler.detach(), self._lifeline[1], *self._signals):
                os.close(descriptor)
            os.environ[WORKER_MARK] = f"{self._mark}{number}"
            role()
        except BaseException:
            os.write(2, traceback.format_exc().encode(errors="replace"))
            os._exit(70)
        os._exit(0)

    def _work(self, channel: int, reader: int, writer: int) -> None:
        os.dup2(writer, 1)
        os.dup2(writer, 2)
        os.close(writer)
        Worker(channel, reader, self._lifeline[0]).serve()

    def _branch(self, scheduler: int) -> None:
        os.close(self._lifeline[0])
        os.environ[WORKER_MARK] += ":"
        _nurse(scheduler, DATA_KINDS, DATA_MODULES)

    def _reap(self) -> None:
        for number, pid in list(self._pids.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                del self._pids[number]
                self._deadlines.pop(number, None)
                signal_group(pid, signal.SIGKILL)
                if not self._unswept:
                    self._sweep_at = time.monotonic() + SWEEP_EVERY
                self._unswept.add(f"{self._mark}{number}")
                # A step cut short may be started again as soon as this is reported, so nothing of it may be left.
                if number not in self._retired:
                    self._sweep()
                self._retired.discard(number)
                self._scheduler.sendall(NOTE.pack(EXITED, number, os.waitstatus_to_exitcode(status)))

    def _sweep(self) -> None:
        kill_marked(self._unswept.__contains__)
        self._unswept.clear()


def _nurse(scheduler: int, kinds: Iterable[str], modules: Iterable[str] = ()) -> None:
    gc.disable()
    load(kinds)
    for module in modules:
        import_module(module)
    gc.freeze()  # or each worker's first collection would copy all the memory that they share
    gc.enable()
    with socket.socket(fileno=scheduler) as line:
        Nursery(line).serve()


def main() -> None:
    # The only other thread is that of Arrow's allocator, which is made for forking.
    warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning, __name__)
    step_kinds.all()
    preload()
    _nurse(int(sys.argv[1]), ("python", "shell"))


if __name__ == "__main__":
    main()
