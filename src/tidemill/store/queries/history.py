"""Counts and stretches of runs. Each is worded for the index that answers it, so none slows as history grows."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from tidemill.core.states import Status
from tidemill.store.lookups import aware, fetch, instant, listed
from tidemill.store.models import JobVersion

# Counting stops here.
MOST_COUNTED = 10_000
MOST_TO_REVIEW = 1000


class Bar(NamedTuple):
    id: int
    job: int
    status: str
    # A slot that was passed over, or a run that still waits, has no start.
    started: datetime | None
    ended: datetime | None
    timed_from: datetime | None


def count_to_review(workspaces: list[int]) -> int:
    """With the very words of its index, SQLite reads no run."""
    [(count,)] = fetch(
        f"SELECT count(*) FROM (SELECT 1 FROM store_run WHERE workspace_id IN {listed(workspaces)} "
        f"AND status = 'failed' AND (acknowledged IS NULL OR acknowledged < ended) LIMIT {MOST_TO_REVIEW}) AS counted"
    )
    return int(count)


def count_succeeded(workspaces: list[int], since: datetime, until: datetime) -> int:
    return int(_ended("count(*)", workspaces, Status.SUCCEEDED, since, until)[0])


def count_failed(workspaces: list[int], since: datetime, until: datetime) -> tuple[int, int]:
    """In all, and those of them that are acknowledged."""
    return _ended("count(*), count(*) FILTER (WHERE acknowledged >= ended)", workspaces, Status.FAILED, since, until)


def _ended(counts: str, workspaces: list[int], status: Status, since: datetime, until: datetime) -> tuple[Any, ...]:
    where = f"workspace_id IN {listed(workspaces)} AND ended >= %s AND ended < %s AND status = '{status}'"
    return tuple(fetch(f"SELECT {counts} FROM store_run WHERE {where}", [instant(since), instant(until)])[0])


def count_under_way(workspaces: list[int]) -> dict[str, int]:
    return dict(fetch(f"SELECT status, count(*) FROM store_run WHERE {_under_way(workspaces)} GROUP BY status"))


def steps_under_way(workspaces: list[int]) -> Counter[str]:
    """How many runs have a step of each kind at work."""
    rows = fetch(
        f"SELECT id, version_id, position FROM (SELECT id, version_id FROM store_run WHERE {_under_way(workspaces)}) r "
        "CROSS JOIN store_step WHERE run_id = id AND status IN ('preparing', 'running')"
    )
    versions = JobVersion.objects.in_bulk({version for _, version, _ in rows})
    return Counter(kind for _, kind in {(run, versions[version].plan.steps[at].kind) for run, version, at in rows})


def _under_way(workspaces: list[int]) -> str:
    return f"ended IS NULL AND workspace_id + 0 IN {listed(workspaces)}"


def outcomes_of(jobs: Collection[int]) -> dict[int, tuple[int, int]]:
    """The successes and failures of each job that history still holds, each counted up to `MOST_COUNTED`."""
    succeeded, failed = (
        f"(SELECT count(*) FROM (SELECT 1 FROM store_run WHERE job_id = j.id AND status = '{status}' "
        f"AND ended IS NOT NULL AND refetched_by IS NULL LIMIT {MOST_COUNTED}) AS counted)"
        for status in (Status.SUCCEEDED, Status.FAILED)
    )
    rows = fetch(f"SELECT id, {succeeded}, {failed} FROM store_job AS j WHERE id IN {listed(jobs)}")
    return {job: (succeeded, failed) for job, succeeded, failed in rows}


def runs_under_way(workspace: int) -> list[Bar]:
    """Each job's that is running, and the first that waits: a backfill may have queued thousands."""
    return _bars(
        f"id IN (SELECT min(id) FROM store_run WHERE {_under_way([workspace])} GROUP BY job_id, status) ORDER BY id"
    )


def runs_ended(
    workspace: int, jobs: Collection[int], start: datetime, end: datetime, longest: timedelta, limit: int
) -> list[Bar]:
    """The latest of those that overlap a window. `longest` is how long after its end any of them can have ended."""
    return _bars(
        f"workspace_id = %s AND ended BETWEEN %s AND %s AND (started < %s OR ended < %s) "
        f"AND job_id + 0 IN {listed(jobs)} AND refetched_by IS NULL ORDER BY ended DESC LIMIT %s",
        [workspace, *map(instant, (start, end + longest, end, end)), limit],
    )


def _bars(where: str, parameters: Any = ()) -> list[Bar]:
    rows = fetch(f"SELECT id, job_id, status, started, ended, retried FROM store_run WHERE {where}", parameters)
    return [
        Bar(run, job, status, *(time and aware(time) for time in (started, ended, retried or started)))
        for run, job, status, started, ended, retried in rows
    ]
