"""Brings the stored state, and then each request, to the board."""

from contextlib import suppress
from datetime import datetime
from functools import partial

from django.db import transaction

from tidemill.connectors.workspace import Workspace as Runtime
from tidemill.core.board import Board
from tidemill.core.states import JobState, Status, Trigger
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.store.database import current_home
from tidemill.store.ledger import load_jobs, load_runs
from tidemill.store.lookups import first
from tidemill.store.models import Connection, Request, Run, Workspace
from tidemill.store.runtime import runtime_of
from tidemill.warehouse import launch

Kind = Request.Kind


class Intake:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._workspaces: dict[int, Workspace] = {}
        # The workspaces whose warehouse is DuckDB.
        self.embedded: set[int] = set()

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
        wanted = [request.subject for request in requests if request.kind in (Kind.RUN, Kind.RETRY)]
        rows = {number: row for number in wanted if (row := first(Run, "id = %s", number))}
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
        self._warm([row.job_id for row in rows.values()])

    def _warm(self, jobs: list[int]) -> None:
        """The warehouse starts while the worker does, rather than after it."""
        asked_for = (self._board.jobs[job] for job in set(jobs) if job in self._board.jobs)
        users = {job.workspace.id for job in asked_for if any(WAREHOUSE in s.connections for s in job.plan.steps)}
        for workspace in users & self.embedded:
            transaction.on_commit(partial(_start_warehouse, workspace))

    def _ended_just_now(self, row: Run) -> bool:
        """Then the row is out of date."""
        return any(run.id == row.id for run in self._board.changes.ended)

    def _define(self, now: datetime) -> None:
        self._workspaces = Workspace.objects.in_bulk()
        embedded = Connection.objects.filter(name=WAREHOUSE, kind="embedded")
        self.embedded = set(embedded.values_list("workspace_id", flat=True))
        self._board.define(load_jobs(self._board.jobs, now))


def _start_warehouse(workspace: int) -> None:
    with suppress(OSError):  # the step will meet the same fault, and report it
        launch.warm(current_home(), workspace)
