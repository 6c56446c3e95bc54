"""The work order for a step."""

from tidemill.core.records import Step
from tidemill.steps.order import WorkOrder
from tidemill.store.reports import report_link


def order_for(step: Step, *, abandon: bool = False) -> WorkOrder:
    run = step.run
    delivery = {"as_of": run.as_of, "link": report_link(run.id)} if run.version.plan.stale else {}
    return WorkOrder(
        job_id=run.job.id,
        job=run.job.name,
        run=run.id,
        trigger=run.trigger,
        step=step.name,
        position=step.position,
        attempt=len(step.attempts),
        kind=step.plan.kind,
        definition=step.plan.definition,
        timezone=run.version.plan.timezone,
        slot=run.slot or run.interval_end,
        interval_start=run.interval_start,
        interval_end=run.interval_end,
        inputs={need.name: need.output for need in step.needs},
        arguments=run.arguments | delivery,
        resume=step.output if step.polling or abandon else None,
        abandon=abandon,
        guarded=run.version.guarded,
        own_worker=step.plan.own_worker,
    )
