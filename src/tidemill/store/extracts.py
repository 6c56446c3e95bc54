"""The record of a sync's extracts."""

from datetime import datetime, timedelta
from itertools import groupby
from math import inf
from operator import itemgetter

from django.db.models import Count, Max, Q

from tidemill.core import records
from tidemill.core.states import Status, Trigger
from tidemill.spec.retention import DEFAULT_RETENTION
from tidemill.steps import order
from tidemill.storage import storage_of
from tidemill.store.database import current_home
from tidemill.store.models import Extract, Job


def record_extracts(step: records.Step, extracts: list[order.Extract]) -> None:
    """Inside the transaction that stores the step's success. They replace those of its earlier attempts."""
    Extract.objects.filter(run=step.run.id, position=step.position).delete()
    Extract.objects.bulk_create(
        Extract(
            run_id=step.run.id,
            job_id=step.run.job.id,
            position=step.position,
            table=extract.table,
            day=extract.day,
            rows=extract.rows,
            bytes=extract.bytes,
            path=extract.path,
        )
        for extract in extracts
    )


def tag_overwritten(step: records.Step) -> None:
    """Inside the transaction that stores a step's end. Tags the extracts whose rows it has replaced."""
    if step.status is not Status.SUCCEEDED or step.plan.kind not in ("fetch", "transfer"):
        return
    definition, run = step.plan.definition, step.run
    if step.plan.kind == "transfer":
        replaced = step.output.get("replaced")
    elif definition["to"]:
        return
    else:  # with no destination, the extract is the load
        replaced = "all" if definition["table"].get("mode", "replace") == "replace" else step.output["days"]
    older = Extract.objects.filter(job=run.job.id, table=definition["name"], overwritten_by=None).exclude(run=run.id)
    if replaced:
        (older if replaced == "all" else older.filter(day__in=replaced)).update(overwritten_by=run.id)
    if run.trigger is Trigger.REFETCH:
        older.filter(run__refetched_by=run.id).update(overwritten_by=run.id)


def expire_extracts(job: Job, now: datetime) -> None:
    """Erases what is past the sync's retention. The extracts of one fetch share a folder, and go together."""
    limits = job.current.definition.get("sync", {}).get("retention") or DEFAULT_RETENTION
    days, most_fetches, most_extracts = (limits.get(name) or inf for name in ("days", "fetches", "extracts"))
    fetches = job.extracts.values_list("table", "run", "run__ended").annotate(Count("id"), last=Max("id"))
    for table, of_table in groupby(list(fetches.order_by("table", "-last")), itemgetter(0)):
        extracts = 0
        for number, (_, run, ended, count, _) in enumerate(of_table, 1):
            extracts += count
            too_old = (now - (ended or now)) / timedelta(days=1) > days
            if number > 1 and (too_old or number > most_fetches or extracts > most_extracts):
                _erase(job, run, table)


def _erase(job: Job, run: int, table: str) -> None:
    # A refetch needs them to find the rows that it is to replace.
    awaited = Q(run__refetched_by__isnull=False, overwritten_by=None)
    extracts = job.extracts.filter(run=run, table=table, run__ended__isnull=False).exclude(awaited)
    if extracts.exists():
        # Files first: were the rows to go first, an outage would leave files that nothing names.
        storage_of(current_home()).remove(current_home().run(job.id, run) / "extracts" / table)
        extracts.delete()
