"""One unbroken stretch of leading: the loop that stores each round's decisions and then acts on them."""

import logging
import selectors
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

from django.db import OperationalError, transaction

from tidemill.core.board import Board
from tidemill.core.errors import TidemillError
from tidemill.core.records import Changes, Outcome, Step
from tidemill.core.states import Cause, Status
from tidemill.engine.disk import Reserve
from tidemill.engine.intake import Intake
from tidemill.engine.messages import Done, Started
from tidemill.engine.orders import order_for
from tidemill.engine.pool import Pool
from tidemill.engine.warming import warm_up
from tidemill.home import Home, in_development
from tidemill.steps.attempt import DISK_FULL
from tidemill.store import wakeup
from tidemill.store.alerts import alert_on
from tidemill.store.extracts import record_extracts, tag_overwritten
from tidemill.store.ledger import Ledger
from tidemill.store.models import Counter
from tidemill.store.requests import take_requests

log = logging.getLogger(__name__)

# Covers a lost wake-up, and a clock that has jumped or a machine that has slept.
POLL = 1.0
# A start or a progress report changes no decision, so it waits this long for a round that has to happen anyway.
NEWS_DELAY = 0.1
BATCH_DELAY = 0.003
STOP_SECONDS = 1.5
STOPPED = "The step was interrupted: Tidemill stopped while it was running."


class Deposed(TidemillError):
    pass


class Term(ExitStack):
    def __init__(self, home: Home, workers: int, only: set[int] | None, reserve: Reserve) -> None:
        super().__init__()
        self.board = Board(workers, lambda: Counter.advance(Counter.RUN), only, fires=not in_development())
        self._home = home
        self._serves_all = only is None
        self._reserve = reserve
        self._intake = Intake(self.board)
        self._ledger = Ledger()
        self._token = 0
        self._rung = False
        self._poll_at = 0.0
        self._selector = self.enter_context(selectors.DefaultSelector())
        self._bell = self.enter_context(wakeup.listen(home))
        self._selector.register(self._bell, selectors.EVENT_READ, self._answer)
        self._pool = Pool(home, self._selector)
        self.callback(self._pool.close, 0)
        self.callback(wakeup.between_rounds.set)

    @property
    def has_work(self) -> bool:
        return self.board.has_work or self._pool.busy

    def begin(self, cause: Cause, error: str) -> None:
        """Takes over from the last leader. The steps that it had running end with this error."""
        with transaction.atomic():
            self._token, now = Counter.advance(Counter.LEASE), datetime.now(UTC)
            self._intake.load(now)
            self.board.interrupt(cause, error, now)
            changes = self._decide(now)
        self._act(changes)

    def turn(self) -> None:
        wakeup.between_rounds.set()
        self._wait()
        wakeup.between_rounds.clear()
        with ExitStack() as round_:
            try:
                round_.enter_context(transaction.atomic())
            except OperationalError as error:
                if "locked" not in str(error):
                    raise
                log.warning("The state database is locked by another program. Waiting for it.")
                return
            changes = self._decide(datetime.now(UTC))
        self._act(changes)
        if time.monotonic() >= self._poll_at:
            self._poll_at = time.monotonic() + POLL
            self._reserve.has_room()
            self._pool.tidy()
            if self._serves_all:
                self._pool.keep_spare()
                warm_up(self.board, self._pool, self._home, datetime.now(UTC))

    def end(self) -> None:
        """Stops the steps, and leaves nothing recorded as running."""
        self._pool.close(STOP_SECONDS)
        for _, event in self._pool.events:
            if isinstance(event, Done) and event.outcome.cause is Cause.INTERRUPTED:
                event.outcome.error = STOPPED
        with transaction.atomic():
            now = datetime.now(UTC)
            self._listen(now)
            self.board.interrupt(Cause.INTERRUPTED, STOPPED, now)
            self._store(now)

    def _answer(self) -> None:
        self._rung = True
        with suppress(BlockingIOError):
            while self._bell.recv(16):
                pass

    def _wait(self) -> None:
        """Until a step ends, a request arrives or a timer is due. Steps that end in a stream share a round."""
        pool, until, seen, ended = self._pool, self._poll_at, 0, False
        if wake := self.board.agenda.next_wake:
            until = min(until, time.monotonic() + (wake - datetime.now(UTC)).total_seconds())
        while not self._rung:
            if pool.events[seen:]:
                ended = ended or any(isinstance(event, Done) for _, event in pool.events[seen:])
                until, seen = min(until, time.monotonic() + (BATCH_DELAY if ended else NEWS_DELAY)), len(pool.events)
            if ended and not pool.patient_until:
                break
            for key, _ in self._selector.select(max(min(until, pool.patient_until or until) - time.monotonic(), 0)):
                key.data()
            pool.grow()
            if time.monotonic() >= until:
                break
        self._rung = False
        pool.grow()

    def _decide(self, now: datetime) -> Changes:
        self._listen(now)
        self.board.advance(now)
        return self._store(now)

    def _store(self, now: datetime) -> Changes:
        changes = self.board.agenda.take_changes()
        self._ledger.save(changes)
        for notice in changes.notices:
            alert_on(notice, self._intake.workspace(notice.run.job.workspace.id), now)
        return changes

    def _listen(self, now: datetime) -> None:
        # Requests first: an action may have written a job's state, and that must not be overwritten unseen.
        if (requests := take_requests(self._token)) is None:
            raise Deposed("Another scheduler has taken over this project.")
        if requests:
            self._intake.take(requests, now)
        for step, event in self._pool.events:
            if isinstance(event, Done):
                self.board.finished(step, event.outcome, now)
                if event.extracts:
                    record_extracts(step, event.extracts)
                tag_overwritten(step)
            elif isinstance(event, Started):
                self.board.started(step, event.at)
            else:
                step.detail, step.rows, step.fraction = event.text, event.rows, event.fraction
                self.board.changes.steps[step] = None
        self._pool.events.clear()

    def _act(self, changes: Changes) -> None:
        for step in changes.stop:
            self._pool.stop(step)
        for step in changes.abandon:
            self._pool.start(None, order_for(step, abandon=True), self._intake.runtime(step.run.job.workspace.id))
        room = not changes.start or self._reserve.has_room()
        for step in changes.start:
            self._start(step, room)
        for run in changes.ended:
            self._pool.release(run.id)
            if self._serves_all:
                why = (run.error or run.reason).partition("\n")[0]
                level = logging.WARNING if run.status is Status.FAILED else logging.INFO
                facts = {"job": run.job.name, "run": run.id, "status": run.status}
                log.log(level, "%s: run %d %s%s", run.job.name, run.id, run.status, why and f": {why}", extra=facts)
        for notice in changes.notices:
            if self._serves_all and notice.kind != "failed":
                log.warning(notice.text)
        if self._serves_all and changes.ended:
            self._pool.keep_spare()

    def _start(self, step: Step, room: bool) -> None:
        if not room:
            self._pool.events.append((step, Done(Outcome(Cause.DISK_FULL, DISK_FULL))))
            return
        try:
            workspace = self._intake.runtime(step.run.job.workspace.id)
        except TidemillError as error:
            self._pool.events.append((step, Done(Outcome(Cause.ERROR, str(error)))))
        else:
            self._pool.start(step, order_for(step), workspace)
