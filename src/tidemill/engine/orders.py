"""The work order for a step."""

from tidemill.core.records import Step
from tidemill.steps.order import WorkOrder


def order_for(step: Step, *, abandon: bool = False) -> WorkOrder:
    run = step.run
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
        arguments=run.arguments | {"as_of": run.as_of} if run.version.plan.stale else run.arguments,
        resume=step.output if step.polling or abandon else None,
        abandon=abandon,
    )
