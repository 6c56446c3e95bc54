"""From definitions to the plans that the scheduler follows."""

from tidemill.core.cron import Schedule
from tidemill.core.plan import DEFAULT_QUEUE, Limits, Plan, StepPlan
from tidemill.spec.project import Project
from tidemill.spec.steps import Step

MAX_SUMMARY = 300


def limits_of(project: Project) -> Limits:
    settings = project.workspace
    return Limits(
        timezone=settings.timezone,
        grid=settings.grid,
        budget=settings.budget.run_time if settings.budget else None,
        connections={name: c.max_steps for name, c in project.connections.items() if c.max_steps},
    )


def step_plan(
    name: str, step: Step, needs: tuple[int, ...] = (), retries: int = 0, queue: str = DEFAULT_QUEUE
) -> StepPlan:
    return StepPlan(
        name=name,
        kind=step.kind,
        needs=needs,
        when=step.when,
        retries=retries if step.retries is None else step.retries,
        timeout=step.timeout,
        connections=tuple(sorted(set(step.connections))),
        if_interrupted=step.if_interrupted,
        reaches_host=step.reaches_host,
        own_worker=step.reaches_host and not step.in_children,
        queue=step.queue or queue,
        counts_rows=step.counts_rows,
        skip=step.skip,
        summary=step.summary[:MAX_SUMMARY],
        definition=step.model_dump(mode="json", exclude_unset=True),
    )


def plan_of(project: Project, name: str) -> Plan:
    job, steps = project.jobs[name], project.steps[name]
    position = {step: index for index, step in enumerate(steps)}
    timezone = job.timezone or project.workspace.timezone
    return Plan(
        steps=tuple(
            step_plan(key, step, tuple(sorted({position[need] for need in step.needs})), job.retries, job.queue)
            for key, step in steps.items()
        ),
        timezone=timezone,
        schedule=Schedule(job.cron, timezone) if job.cron else None,
        catch_up=job.catch_up,
        after=tuple(dict.fromkeys(job.after)),
        upstream=tuple(project.upstream[name]),
        timeout=job.timeout,
        retry_delay=job.retry_delay,
        suspend_after=job.suspend_after,
        due=job.due,
        is_source=job.sync is not None or job.stage == "sync",
        max_age=job.max_age,
        stale=job.deliver.stale if job.deliver else None,
    )
