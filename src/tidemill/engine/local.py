"""Runs steps in this machine's own workers, which never outlive the term."""

import time
from datetime import UTC, datetime

from tidemill.core.board import Board
from tidemill.core.errors import TidemillError
from tidemill.core.records import Changes, Outcome, Step
from tidemill.core.states import Cause
from tidemill.engine.disk import Reserve
from tidemill.engine.executor import STOPPED
from tidemill.engine.intake import Intake
from tidemill.engine.messages import Done, Event
from tidemill.engine.orders import order_for
from tidemill.engine.pool import STOP_SECONDS, Pool
from tidemill.engine.processes import kill_marked, project_mark
from tidemill.engine.waiter import Waiter
from tidemill.engine.warming import warm_up
from tidemill.home import Home
from tidemill.steps.attempt import DISK_FULL
from tidemill.store.database import is_shared
from tidemill.store.models import Claim

# A start or a progress report changes no decision, so it waits this long for a round that has to happen anyway.
NEWS_DELAY = 0.1
BATCH_DELAY = 0.003


class LocalExecutor:
    def __init__(self, home: Home, board: Board, intake: Intake, waiter: Waiter, reserve: Reserve) -> None:
        self._home, self._board, self._intake, self._waiter, self._reserve = home, board, intake, waiter, reserve
        self._mark = f"{project_mark(home)}leader:"
        self._pool: Pool[Step] = Pool(home, waiter, self._mark)

    @property
    def busy(self) -> bool:
        return self._pool.busy

    def take_over(self, cause: Cause, error: str, now: datetime) -> None:
        kill_marked(lambda mark: mark.startswith(self._mark))  # whatever an earlier leader left
        if is_shared():  # that one may have had remote workers, which stop a step whose claim is gone
            Claim.objects.all().delete()
        self._board.interrupt(cause, error, now)

    def wait(self, until: float) -> None:
        """Steps that end in a stream share a round."""
        pool, seen, ended, crowded = self._pool, 0, False, self._board.is_crowded
        while not self._waiter.rung:
            if pool.events[seen:]:
                ended = ended or any(isinstance(event, Done) for _, event in pool.events[seen:])
                until, seen = min(until, time.monotonic() + (BATCH_DELAY if ended else NEWS_DELAY)), len(pool.events)
            if ended and not (pool.patient_until or (crowded and pool.busy)):
                break
            self._waiter.attend(min(until, pool.patient_until or until))
            pool.grow()
            if time.monotonic() >= until:
                break
        pool.grow()

    def collect(self, now: datetime) -> list[tuple[Step, Event]]:
        events, self._pool.events = self._pool.events, []
        return events

    def record(self, changes: Changes) -> None:
        pass

    def act(self, changes: Changes) -> None:
        for step in changes.stop:
            self._pool.stop(step)
        for step in changes.abandon:
            self._pool.start(None, order_for(step, abandon=True), self._intake.runtime(step.run.job.workspace.id))
        room = not changes.start or self._reserve.has_room()
        for step in changes.start:
            self._start(step, room)
        for run in changes.ended:
            self._pool.release(run.id)
        if self._board.serves_all and changes.ended and not changes.start:  # in a rush, it would be taken unready
            self._pool.keep_spare()

    def tidy(self) -> None:
        self._reserve.has_room()
        self._pool.tidy()
        if self._board.serves_all:
            self._pool.keep_spare()
            warm_up(self._board, self._pool, self._home, datetime.now(UTC))

    def wind_down(self) -> None:
        self._pool.close(STOP_SECONDS)
        for _, event in self._pool.events:
            if isinstance(event, Done) and event.outcome.cause is Cause.INTERRUPTED:
                event.outcome.error = STOPPED

    def leave(self, now: datetime) -> None:
        self._board.interrupt(Cause.INTERRUPTED, STOPPED, now)

    def close(self) -> None:
        self._pool.close(0)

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
