"""Brings the stored state, and then each request, to the board."""

from datetime import datetime

from tidemill.connectors.workspace import Workspace as Runtime
from tidemill.core.board import Board
from tidemill.core.states import JobState, Status, Trigger
from tidemill.store.ledger import load_jobs, load_runs
from tidemill.store.models import Request, Run, Workspace
from tidemill.store.runtime import runtime_of

Kind = Request.Kind


class Intake:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._workspaces: dict[int, Workspace] = {}

    def workspace(self, workspace: int) -> Workspace:
        return self._workspaces[workspace]

    def runtime(self, workspace: int) -> Runtime:
        return runtime_of(self._workspaces[workspace])

    def load(self, now: datetime) -> None:
        self._define(now)
        for run in load_runs(Run.objects.filter(ended=None).order_by("id"), self._board.jobs):
            self._board.add(run)

    def take(self, requests: list[Request], now: datetime) -> None:
        board = self._board
        if any(request.kind == Kind.DEFINE for request in requests):
            self._define(now)
        rows = Run.objects.in_bulk([r.subject for r in requests if r.kind in (Kind.RUN, Kind.RETRY)])
        for request in requests:
            run, row = board.runs.get(request.subject), rows.get(request.subject)
            match request.kind:
                case Kind.PAUSE | Kind.RESUME if job := board.jobs.get(request.subject):
                    board.set_state(job, JobState.PAUSED if request.kind == Kind.PAUSE else JobState.ACTIVE)
                case Kind.CANCEL if run:
                    board.cancel(run, now)
                case Kind.RUN if run and row and row.trigger == Trigger.MANUAL:
                    board.hasten(run)
                case Kind.RUN if row and not (run or row.ended) and not self._ended_just_now(row):
                    board.add(*load_runs([row], board.jobs))
                case Kind.RETRY if row and not run and row.job_id in board.jobs and not self._ended_just_now(row):
                    if request.step or row.status in (Status.FAILED, Status.CANCELLED):
                        board.retry(load_runs([row], board.jobs)[0], request.step, now)

    def _ended_just_now(self, row: Run) -> bool:
        """Then the row is out of date."""
        return any(run.id == row.id for run in self._board.changes.ended)

    def _define(self, now: datetime) -> None:
        self._workspaces = Workspace.objects.in_bulk()
        self._board.define(load_jobs(self._board.jobs, now))
