"""The stored state, as the forecast's starting point."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from django.db import connection
from django.utils import timezone

from tidemill.core import records
from tidemill.core.forecast.history import History
from tidemill.core.forecast.scene import Scene
from tidemill.core.graph import reach
from tidemill.core.plan import Version
from tidemill.core.states import Status
from tidemill.store.forecast.histories import history_of
from tidemill.store.hosts import worker_count
from tidemill.store.ledger import load_jobs, load_runs
from tidemill.store.models import Run, Workspace
from tidemill.store.queries.glances import roster_of
from tidemill.store.wakeup import give_way

# Up to so many jobs are always loaded together, so that those which only compete for workers count too.
SMALL = 100

Pause = Callable[[], None]
_versions: dict[int, Version] = {}


def scene_around(
    workspace: Workspace, names: Iterable[str], *, downstream: bool = False, pause: Pause = give_way
) -> Scene:
    """Of these jobs and all that leads to them. In a large project that is far less to load."""
    roster = roster_of(workspace)
    jobs, cast = roster.jobs, reach(roster.upstream, reach(roster.downstream, names) if downstream else names)
    return load_scene(None if len(jobs) <= SMALL else [jobs[name].sketch.id for name in cast if name in jobs], pause)


def load_scene(among: list[int] | None = None, pause: Pause = give_way) -> Scene:
    """Of every workspace, since they share the workers."""
    global _versions
    now, workers = timezone.now(), worker_count()
    with _snapshot():
        jobs = {job.id: job for job in load_jobs({}, now, _versions, among, pause) if not job.removed}
        unended = Run.objects.filter(ended=None, stopping=None).order_by("id")
        for run in sorted(
            load_runs([r for r in unended if r.job_id in jobs], jobs), key=lambda r: r.status is not Status.RUNNING
        ):
            run.job.runs.append(run)
    _versions = (_versions if among else {}) | {job.version.id: job.version for job in jobs.values()}
    histories: dict[records.Job, History] = {}

    def history(job: records.Job) -> History:
        if job not in histories:
            pause()
            histories[job] = history_of(job.id, job.plan, (job.succeeded, job.failures, job.last_status))
        return histories[job]

    def failed_run(job: records.Job) -> records.Run | None:
        failed = Run.objects.filter(id=job.last_run or 0, status=Status.FAILED).exclude(started=None)
        return next(iter(load_runs(failed, jobs)), None)

    return Scene(now, list(jobs.values()), workers, history, failed_run, pause)


@contextmanager
def _snapshot() -> Iterator[None]:
    """Several reads that see one moment. Django's own transactions would take SQLite's write lock."""
    if connection.in_atomic_block:
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("BEGIN" if connection.vendor == "sqlite" else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        try:
            yield
        finally:
            cursor.execute("COMMIT")
