"""Finding runs by their filters. Each search names the index that answers it, so none slows as history grows."""

from bisect import bisect_left
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import BooleanField, F, Q, QuerySet
from django.db.models.expressions import RawSQL

from tidemill.core.outline import Facet
from tidemill.core.states import ACTIVE
from tidemill.store.lookups import aware, fetch, listed
from tidemill.store.models import Job, Run, Tag
from tidemill.store.models.history import ENDED, TO_REVIEW

# Ids follow the times at which runs were asked for, to within this.
DISORDER = timedelta(minutes=1)
FEW_JOBS, NEAREST = 50, 1000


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


def _runs() -> QuerySet[Any]:
    """SQLite has no statistics to choose an index by. A filter on one of these aliases keeps it from choosing any."""
    return Run.objects.filter(refetched_by=None).alias(
        in_workspace=F("workspace_id") + 0, of_job=F("job_id") + 0, number=F("id") + 0
    )


def search_runs(search: Search, limit: int | None, before: int | None = None, after: int | None = None) -> list[int]:
    """Ids, newest first: those just `before` one, or else just `after` it."""
    newest = fetch("SELECT max(id) FROM store_run")[0][0] or 0
    # One bound on each side: given two, SQLite may seek by the looser.
    lower = max(after or 0, _first_id(search.since - DISORDER, newest) - 1 if search.since else 0)
    upper = _first_id(search.until + DISORDER, newest) if search.until else newest + 1
    upper = upper if before is None else min(upper, before)

    def first(
        runs: QuerySet[Any], lower: int = lower, upper: int = upper, by: str = "id", index: str = ""
    ) -> list[int]:
        ids = runs.filter(**{f"{by}__gt": lower, f"{by}__lt": upper}).values_list("id", flat=True)
        return sorted(_through(index, ids.order_by(f"-{by}" if after is None else by)[:limit]), reverse=True)

    runs = _matching(search)
    if search.under_way or search.status in ACTIVE:
        return first(runs.filter(ended=None), by="number")
    if search.id is not None or search.user is not None:
        return first(runs)
    in_order = runs.filter(workspace__in=search.workspaces)
    if search.to_review:
        # SQLite must see that the index suits before it is given any parameter.
        return first(in_order.filter(RawSQL("status = 'failed'", (), BooleanField())), index="runs_to_review")
    if not (search.status or search.tags or search.jobs is not None):
        return first(in_order)
    if search.jobs is None or search.jobs[FEW_JOBS:]:
        # Asking each of many jobs is slow, and needless if the nearest runs fill the page.
        near = (max(lower, upper - NEAREST), upper) if after is None else (lower, min(upper, lower + NEAREST))
        if len(found := first(in_order, *near)) == limit:
            return found
    of_jobs = runs.filter(job__in=_jobs_to_ask(search))
    return first(of_jobs.filter(ENDED), index="runs_by_outcome") if search.status else first(of_jobs)


def _through(index: str, ids: QuerySet[Any]) -> list[int]:
    """Left to itself, SQLite may take a whole index for as good as a partial one."""
    if not index or connection.vendor != "sqlite":
        return list(ids)
    try:
        sql, parameters = ids.query.sql_with_params()
    except EmptyResultSet:  # as when a bound is beyond any id
        return []
    return [id for (id,) in fetch(sql.replace('FROM "store_run"', f'FROM "store_run" INDEXED BY {index}'), parameters)]


def _matching(search: Search) -> QuerySet[Any]:
    deleted = Job.objects.filter(deleted=True).values("id")
    conditions = {
        "id": search.id,
        "of_job__in": None if search.jobs is None else _ids(search.jobs),
        "status": search.status or None,
        "requested_by": search.user,
        "requested__gte": search.since,
        "requested__lt": search.until,
    }
    return _runs().filter(
        ~Q(of_job__in=deleted),
        TO_REVIEW if search.to_review else Q(),
        *(Q(version__in=tags.values("version_id")) for tags in _tags(search)),
        in_workspace__in=search.workspaces,
        **{name: value for name, value in conditions.items() if value is not None},
    )


def _jobs_to_ask(search: Search) -> QuerySet[Any]:
    chosen = Q(workspace__in=search.workspaces) if search.jobs is None else Q(id__in=_ids(search.jobs))
    return Job.objects.filter(chosen, *(Q(id__in=tags.values("version__job")) for tags in _tags(search))).values("id")


def _tags(search: Search) -> list[QuerySet[Tag]]:
    return [
        Tag.objects.filter(workspace__in=search.workspaces, facet=facet, value=value)
        for facet, value in search.tags.items()
    ]


def _ids(ids: Collection[int]) -> RawSQL:
    return RawSQL(listed(ids)[1:-1], ())  # Django adds the brackets


def _first_id(since: datetime, newest: int) -> int:
    """Of the runs asked for from then on."""

    def asked_by_then(run: int) -> bool:
        found = fetch("SELECT requested FROM store_run WHERE id >= %s ORDER BY id LIMIT 1", [run])
        return not found or aware(found[0][0]) >= since

    return bisect_left(range(newest + 1), True, key=asked_by_then)


def tags_in_use(workspaces: list[int], facet: Facet) -> list[str]:
    sql = f"SELECT DISTINCT value FROM store_tag WHERE workspace_id IN {listed(workspaces)} AND facet = %s"
    return sorted(value for (value,) in fetch(sql, [facet]))
