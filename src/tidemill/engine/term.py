"""One unbroken stretch of leading: the loop that stores each round's decisions and then acts on them."""

import logging
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime

from django.db import OperationalError, transaction

from tidemill import cluster
from tidemill.core.board import Board
from tidemill.core.records import Changes
from tidemill.core.states import Cause, Status
from tidemill.engine.disk import Reserve
from tidemill.engine.executor import Executor
from tidemill.engine.intake import Intake
from tidemill.engine.lease import Deposed, Lease
from tidemill.engine.local import LocalExecutor
from tidemill.engine.messages import Done, Started
from tidemill.engine.waiter import Waiter
from tidemill.home import Home, in_development
from tidemill.store import wakeup
from tidemill.store.alerts import alert_on
from tidemill.store.database import is_shared
from tidemill.store.extracts import record_extracts, tag_overwritten
from tidemill.store.ledger import Ledger
from tidemill.store.models import Counter
from tidemill.store.requests import take_requests
lazy from tidemill.engine.cluster.remote import RemoteExecutor

log = logging.getLogger(__name__)

# Covers a lost wake-up, and a clock that has jumped or a machine that has slept.
POLL, IDLE_POLL = 1.0, 5.0


class Term(ExitStack):
    def __init__(self, home: Home, workers: int, only: set[int] | None, reserve: Reserve) -> None:
        super().__init__()
        self.board = Board(workers, lambda: Counter.advance(Counter.RUN), only, fires=not in_development())
        self._intake = Intake(self.board)
        self._ledger = Ledger()
        self._token = 0
        self._eventful = True
        self._poll_at = 0.0
        self._waiter = self.enter_context(Waiter())
        self._waiter.hang(self.enter_context(closing(wakeup.listen(home))))
        self._executor = self.enter_context(closing(self._choose_executor(home, reserve)))
        wakeup.leading_here.set()
        self.callback(wakeup.between_rounds.set)
        self.callback(wakeup.leading_here.clear)

    def _choose_executor(self, home: Home, reserve: Reserve) -> Executor:
        if url := cluster.broker_url():
            return RemoteExecutor(home, self.board, self._intake, self._waiter, url)
        return LocalExecutor(home, self.board, self._intake, self._waiter, reserve)

    @property
    def has_work(self) -> bool:
        return self.board.has_work or self._executor.busy

    def begin(self, lease: Lease, cause: Cause, error: str) -> None:
        """Takes over from the last leader. The steps that were lost with it end with this error."""
        with transaction.atomic():
            lease.confirm()
            self._token, now = Counter.advance(Counter.LEASE), datetime.now(UTC)
            self._intake.load(now)
            self._executor.take_over(cause, error, now)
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
                if "locked" not in str(error) and "lock timeout" not in str(error):
                    raise
                log.warning("The state database is locked by another program. Waiting for it.")
                return
            changes = self._decide(datetime.now(UTC))
        self._act(changes)
        if time.monotonic() >= self._poll_at:
            self._poll_at = time.monotonic() + (IDLE_POLL if self._is_idle() else POLL)
            self._executor.tidy()

    def end(self) -> None:
        """Leaves nothing recorded as running that is not."""
        self._executor.wind_down()
        with transaction.atomic():
            now = datetime.now(UTC)
            self._listen(now)
            self._executor.leave(now)
            self._store(now)

    def _is_idle(self) -> bool:
        wake = self.board.agenda.next_wake
        soon = wake and (wake - datetime.now(UTC)).total_seconds() < 2 * IDLE_POLL
        return not (soon or self.board.runs or self._executor.busy or is_shared())

    def _wait(self) -> None:
        """Until a step ends, a request arrives or a timer is due."""
        until = self._poll_at
        if wake := self.board.agenda.next_wake:
            until = min(until, time.monotonic() + (wake - datetime.now(UTC)).total_seconds())
        self._executor.wait(until)
        self._waiter.rung = False

    def _decide(self, now: datetime) -> Changes:
        self._listen(now)
        self.board.advance(now)
        return self._store(now)

    def _store(self, now: datetime) -> Changes:
        changes = self.board.agenda.take_changes()
        self._ledger.save(changes)
        self._executor.record(changes)
        for notice in changes.notices:
            alert_on(notice, self._intake.workspace(notice.run.job.workspace.id), now)
        return changes

    def _listen(self, now: datetime) -> None:
        # Requests first: an action may have written a job's state, and that must not be overwritten unseen.
        if (requests := take_requests(self._token)) is None:
            raise Deposed
        if requests:
            self._intake.take(requests, now)
            self._poll_at = min(self._poll_at, time.monotonic() + POLL)
            self._eventful = True
        for step, event in self._executor.collect(now):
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

    def _act(self, changes: Changes) -> None:
        self._executor.act(changes)
        if self._eventful or changes.runs:
            self._eventful = False
            wakeup.Activity.note()
        if not self.board.serves_all:
            return
        for run in changes.ended:
            why = (run.error or run.reason).partition("\n")[0]
            level = logging.WARNING if run.status is Status.FAILED else logging.INFO
            facts = {"job": run.job.name, "run": run.id, "status": run.status}
            log.log(level, "%s: run %d %s%s", run.job.name, run.id, run.status, why and f": {why}", extra=facts)
        for notice in changes.notices:
            if notice.kind != "failed":
                log.warning(notice.text)
