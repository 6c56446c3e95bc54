"""Searching and counting runs. Each question names the index that answers it, so none slows as history grows."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Count, F, Min, Q, QuerySet

from tidemill.core.outline import Facet
from tidemill.core.states import ACTIVE, Status
from tidemill.store.models import Job, JobVersion, Run, Step, Tag
from tidemill.store.models.history import ENDED, TO_REVIEW

# Counting stops here.
MOST_COUNTED = 10_000
MOST_TO_REVIEW = 1000
# Ids follow the times at which runs were asked for, to within this.
DISORDER = timedelta(minutes=1)


@dataclass
class Search:
    workspaces: list[int]
    # None is any.
    jobs: list[int] | None = None
    # Of the version that ran.
    tags: dict[Facet, str] = field(default_factory=dict)
    status: str = ""
    under_way: bool = False
    to_review: bool = False
    user: int | None = None
    id: int | None = None
    # Of when they were asked for.
    since: datetime | None = None
    until: datetime | None = None


class Bar(NamedTuple):
    id: int
    job: int
    status: str
    # A slot that was passed over, or a run that still waits, has no start.
    started: datetime | None
    ended: datetime | None


def _runs() -> QuerySet[Any]:
    """SQLite has no statistics to choose an index by. A filter on one of these aliases keeps it from choosing any."""
    return Run.objects.filter(refetched_by=None).alias(
        in_workspace=F("workspace_id") + 0, of_job=F("job_id") + 0, number=F("id") + 0
    )


def search_runs(search: Search, limit: int | None, before: int | None = None, after: int | None = None) -> list[int]:
    """Ids, newest first: those just `before` one, or else just `after` it."""
    runs, order = _runs().filter(in_workspace__in=search.workspaces), "id"
    jobs = search.jobs
    for facet, value in search.tags.items():
        tags = Tag.objects.filter(workspace__in=search.workspaces, facet=facet, value=value)
        runs = runs.filter(version__in=tags.values("version_id"))
        tagged = set(tags.values_list("version__job", flat=True).distinct())
        jobs = list(tagged if jobs is None else tagged.intersection(jobs))
    if search.id is not None:
        runs = runs.filter(id=search.id)
    if search.under_way or search.status in ACTIVE:
        runs, order = runs.filter(ended=None), "number"
    elif search.to_review:
        runs = runs.filter(workspace__in=search.workspaces)
    elif search.user is None and (search.status or jobs is not None):
        every = Job.objects.filter(workspace__in=search.workspaces).values("id")
        runs, jobs = runs.filter(ENDED if search.status else Q(), job__in=every if jobs is None else jobs), None
    elif search.user is None:
        runs = runs.filter(workspace__in=search.workspaces)
    conditions = {
        "of_job__in": jobs,
        "status": search.status or None,
        "requested_by": search.user,
        "requested__gte": search.since,
        "requested__lt": search.until,
    }
    runs = runs.filter(**{name: value for name, value in conditions.items() if value is not None})
    if search.to_review:
        runs = runs.filter(TO_REVIEW)
    if deleted := list(Job.objects.filter(deleted=True).values_list("id", flat=True)):
        runs = runs.exclude(of_job__in=deleted)
    # One bound on each side: given two, SQLite may seek by the looser.
    if uppers := [
        bound for bound in (before, search.until and _first_id(search.until + DISORDER)) if bound is not None
    ]:
        runs = runs.filter(**{f"{order}__lt": min(uppers)})
    if lowers := [
        bound for bound in (after, search.since and _first_id(search.since - DISORDER) - 1) if bound is not None
    ]:
        runs = runs.filter(**{f"{order}__gt": max(lowers)})
    ids = runs.order_by(order if after is not None else f"-{order}").values_list("id", flat=True)
    return sorted(ids[:limit], reverse=True)


def _first_id(instant: datetime) -> int:
    """Of the runs asked for from then on."""
    asked = Run.objects.order_by("id").values_list("requested", flat=True)
    newest = Run.objects.order_by("-id").values_list("id", flat=True).first() or 0
    return bisect_left(range(newest + 1), instant, key=lambda run: asked.filter(id__gte=run).first() or instant)


def tags_in_use(workspaces: list[int], facet: Facet) -> list[str]:
    tags = Tag.objects.filter(workspace__in=workspaces, facet=facet)
    return sorted(tags.values_list("value", flat=True).distinct())


def count_to_review(workspaces: list[int]) -> int:
    return Run.objects.filter(TO_REVIEW, workspace__in=workspaces).values("id")[:MOST_TO_REVIEW].count()


def count_ended(workspaces: list[int], since: datetime, until: datetime, status: Status) -> int:
    return Run.objects.filter(workspace__in=workspaces, ended__gte=since, ended__lt=until, status=status).count()


def count_acknowledged(workspaces: list[int], since: datetime) -> int:
    failed = Run.objects.filter(workspace__in=workspaces, ended__gte=since, status=Status.FAILED)
    return failed.filter(acknowledged__gte=F("ended")).count()


def count_under_way(workspaces: list[int]) -> dict[str, int]:
    runs = _runs().filter(ended=None, in_workspace__in=workspaces)
    return dict(runs.values_list("status").annotate(Count("id")))


def steps_under_way(workspaces: list[int]) -> Counter[str]:
    """How many runs have a step of each kind at work."""
    runs = _runs().filter(ended=None, in_workspace__in=workspaces, status=Status.RUNNING).values("id")
    steps = Step.objects.filter(run__in=runs, status__in=[Status.PREPARING, Status.RUNNING])
    rows = list(steps.values_list("run", "run__version", "position"))
    versions = JobVersion.objects.in_bulk({version for _, version, _ in rows})
    return Counter(kind for _, kind in {(run, versions[version].plan.steps[at].kind) for run, version, at in rows})


def outcomes_of(jobs: Collection[int]) -> dict[int, tuple[int, int]]:
    """The successes and failures of each job that history still holds, each counted up to `MOST_COUNTED`."""
    count = (
        "(SELECT count(*) FROM (SELECT 1 FROM store_run "
        f"WHERE job_id = j.id AND status = %s AND ended IS NOT NULL AND refetched_by IS NULL "
        f"LIMIT {MOST_COUNTED}) AS counted)"
    )
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT id, {count}, {count} FROM store_job AS j WHERE id IN ({', '.join(['%s'] * len(jobs)) or 'NULL'})",
            [Status.SUCCEEDED.value, Status.FAILED.value, *jobs],
        )
        return {job: (succeeded, failed) for job, succeeded, failed in cursor.fetchall()}


def runs_under_way(workspace: int) -> list[Bar]:
    """Each job's that is running, and the first that waits: a backfill may have queued thousands."""
    firsts = _runs().filter(ended=None, in_workspace=workspace).values("job", "status").annotate(first=Min("id"))
    runs = Run.objects.filter(id__in=firsts.values("first")).order_by("id")
    return [Bar(*row) for row in runs.values_list("id", "job", "status", "started", "ended")]


def runs_ended(
    workspace: int, jobs: Collection[int], start: datetime, end: datetime, longest: timedelta, limit: int
) -> list[Bar]:
    """The latest of those that overlap a window. `longest` is how long after its end any of them can have ended."""
    runs = _runs().filter(
        Q(started__lt=end) | Q(ended__lt=end), workspace=workspace, ended__range=(start, end + longest), of_job__in=jobs
    )
    return [Bar(*row) for row in runs.order_by("-ended").values_list("id", "job", "status", "started", "ended")[:limit]]
