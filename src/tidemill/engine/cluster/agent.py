"""The loop of `tidemill worker`: it takes claims, runs their steps in a pool, and reports what comes of them."""

import logging
import queue
import socket
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field

import msgspec
from django.db import Error, connection

from tidemill.core.errors import TidemillError
from tidemill.core.records import Outcome
from tidemill.core.states import Cause
from tidemill.engine.duty import Faults
from tidemill.engine.messages import Done, Event, Progress, Started
from tidemill.engine.pool import STOP_SECONDS, Pool
from tidemill.engine.processes import project_mark
from tidemill.engine.waiter import Waiter
from tidemill.home import Home
from tidemill.spec.editions import code_hash
from tidemill.steps.order import WorkOrder
from tidemill.store import claims, wakeup
from tidemill.store.models import Host, Run
from tidemill.store.runtime import runtime_at

log = logging.getLogger(__name__)

LOOK_EVERY = 1.0
# A start or a progress report waits this long, in case the outcome can go with it.
NEWS_DELAY = 0.1
STOPPED = "The step was interrupted: its worker was stopped."
UNHEARD = "The step was interrupted: its worker lost the database just as it took the step."


@dataclass(eq=False)
class Turn:
    claim: int
    # The newest event of each kind that the database does not have yet, and when they are due there.
    unreported: dict[type, Event] = field(default_factory=dict)
    due: float | None = None
    stopped: bool = False

    def note(self, event: Event) -> None:
        self.unreported[type(event)] = event
        self.due = 0 if isinstance(event, Done) else self.due if self.due is not None else time.monotonic() + NEWS_DELAY


class Agent(ExitStack):
    def __init__(self, home: Home, host: Host) -> None:
        super().__init__()
        self.last_turn = time.monotonic()
        self._home, self._host = home, host
        self._turns: dict[int, Turn] = {}
        self._look_at = 0.0
        self._faults = Faults("The worker")
        self._waiter = self.enter_context(Waiter())
        self._pool: Pool[Turn] = Pool(home, self._waiter, f"{project_mark(home)}worker:")
        self.callback(self._pool.close, 0)
        self._bell: wakeup.Bell | None = None
        self._heard: queue.SimpleQueue[tuple[int, threading.Event]] = queue.SimpleQueue()
        self._listening: threading.Event | None = None
        knocks, self._knocker = (self.enter_context(closing(end)) for end in socket.socketpair())
        self._waiter.register(knocks, 1, lambda: knocks.recv(4096))

    @property
    def running(self) -> int:
        return len(self._turns)

    def hear_of(self, claim: int) -> None:
        """From the broker's thread. Returns once there is room for another, so a full worker leaves it to others."""
        self._heard.put((claim, room := threading.Event()))
        self.knock()
        room.wait()

    def knock(self) -> None:
        """Ends the wait of the present turn."""
        with suppress(OSError):
            self._knocker.send(b"!", socket.MSG_DONTWAIT)

    def turn(self) -> None:
        try:
            dues = [turn.due for turn in self._turns.values() if turn.due is not None]
            self._waiter.attend(min(self._look_at, self._pool.patient_until or self._look_at, *dues))
            self._pool.grow()
            self._report()
            if self._waiter.rung or time.monotonic() >= self._look_at:
                self._look()
            self._take_heard()
            self._faults.clear()
        except Error as error:  # the steps go on, and their outcomes keep
            self._faults.report(error)
            self._hang_up()
            time.sleep(LOOK_EVERY / 2)
        self.last_turn = time.monotonic()

    def interrupt(self) -> None:
        """Stops the steps, and says so, which spares the leader waiting for this worker to fall silent."""
        self._pool.close(STOP_SECONDS)
        for turn in self._turns.values():
            if Done not in turn.unreported:
                turn.note(Done(Outcome(Cause.INTERRUPTED)))
        for _, event in self._pool.events:
            if isinstance(event, Done) and event.outcome.cause is Cause.INTERRUPTED:
                event.outcome.error = STOPPED
        with suppress(Error):
            self._report()

    def _report(self) -> None:
        for turn, event in self._pool.events:
            turn.note(event)
        self._pool.events.clear()
        for turn in [turn for turn in self._turns.values() if turn.due is not None and turn.due <= time.monotonic()]:
            events = [turn.unreported.get(kind) for kind in (Started, Progress, Done)]
            news = claims.News(turn.claim, *(msgspec.json.encode(each).decode() if each else None for each in events))
            claims.report(self._host.id, news)
            turn.unreported, turn.due = {}, None
            if news.done:
                del self._turns[turn.claim]

    def _look(self) -> None:
        """Squares what runs here with the database, which needs no message to have arrived."""
        self._waiter.rung, self._look_at = False, time.monotonic() + LOOK_EVERY
        if not self._bell:
            self._bell = wakeup.listen(self._home, "workers")
            self._waiter.hang(self._bell)
        held = claims.held_by(self._host.id)
        for turn in self._turns.values():
            if held.get(turn.claim, True) and not turn.stopped:
                turn.stopped = True
                self._pool.stop(turn)
        for claim in held.keys() - self._turns.keys():  # taken by a statement whose answer never came
            self._turns[claim] = turn = Turn(claim)
            turn.note(Done(Outcome(Cause.INTERRUPTED, UNHEARD)))
        self._host.code = code_hash(self._home.project)
        while self._has_room and self._take(None):
            pass
        if runs := self._pool.runs:
            for run in runs - set(Run.objects.filter(id__in=runs, ended=None).values_list("id", flat=True)):
                self._pool.release(run)
        self._pool.tidy()
        self._pool.keep_spare()

    @property
    def _has_room(self) -> bool:
        return self.running < self._host.slots

    def _take_heard(self) -> None:
        if not self._heard.empty():
            claim, self._listening = self._heard.get()
            if self._has_room:
                self._take(claim)
        if self._listening and self._has_room:
            self._listening.set()
            self._listening = None

    def _take(self, claim: int | None) -> bool:
        if not (taken := claims.take(claims.Taker(self._host.id, self._host.queues, self._host.code), claim)):
            return False
        turn = Turn(taken.id)
        try:
            order = msgspec.json.decode(taken.order, type=WorkOrder)
            self._pool.start(turn, order, runtime_at(taken.workspace, taken.revision))
        except (TidemillError, msgspec.DecodeError) as error:
            turn.note(Done(Outcome(Cause.ERROR, f"The worker on {self._host.machine} cannot run it: {error}")))
        self._turns[taken.id] = turn
        return True

    def _hang_up(self) -> None:
        if self._bell:
            self._waiter.unregister(self._bell)
            self._bell.close()
            self._bell = None
        self._look_at = 0
        connection.close()
