"""The record of a sync's extracts."""

from tidemill.core import records
from tidemill.steps import order
from tidemill.store.models import Extract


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
