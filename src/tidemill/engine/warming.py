"""Gets workers and the warehouse ready just before a slot, so that it does not pay for their start."""

import os
from datetime import datetime, timedelta

from tidemill.core.board import Board
from tidemill.core.clock import next_tick
from tidemill.core.records import Job, Step
from tidemill.engine.pool import Pool
from tidemill.home import Home
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.warehouse import launch

AHEAD = timedelta(seconds=4)


def warm_up(board: Board, pool: Pool[Step], home: Home, now: datetime) -> None:
    soon = now + AHEAD
    due = [job for job in board.jobs.values() if job.wake and job.wake <= soon and _starts_by(job, soon)]
    steps = [(job, step) for job in due for step in job.plan.steps if not (step.own_worker or step.skip)]
    if steps:
        first = sum(not step.needs for _, step in steps)
        pool.warm({step.kind for _, step in steps}, min(max(first, 1), os.cpu_count() or 1))
    for workspace in {job.workspace.id for job, step in steps if WAREHOUSE in step.connections}:
        if home.warehouse(workspace).exists():
            launch.warm(home, workspace)


def _starts_by(job: Job, soon: datetime) -> bool:
    start = job.runs[0].tick if job.runs else job.next_slot
    return not job.idle and start is not None and next_tick(start, job.workspace.limits) <= soon
