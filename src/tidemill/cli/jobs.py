"""Commands about jobs and their schedules."""

from datetime import UTC, datetime
from itertools import islice
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from tidemill.cli.app import AsJson, JobName, app, enter
from tidemill.cli.output import first_line, local, print_json, print_table, say
lazy from tidemill.actions.jobs import delete_job, new_webhook_secret, pause_job, resume_job
lazy from tidemill.cli.running import read_instant
lazy from tidemill.cli.waiting import deliver_requests, wait_for
lazy from tidemill.core.cron import Schedule
lazy from tidemill.engine.housekeeping import tidy
lazy from tidemill.spec.base import check_timezone
lazy from tidemill.store.database import current_home
lazy from tidemill.store.forecast.answers import impact_of
lazy from tidemill.store.hosts import public_url
lazy from tidemill.store.queries.jobs import describe_jobs
lazy from tidemill.store.queries.usage import budget_of


@app.command()
def jobs(as_json: AsJson = False) -> None:
    """List the jobs, with their state and next start."""
    _, workspace = enter()
    described, zone = describe_jobs(workspace), workspace.limits.timezone
    if (budget := budget_of(workspace)) and budget.warning:
        say(budget.warning, aside=True, colour="yellow")
    if as_json:
        return print_json(described)
    if not described:
        return say("There are no jobs yet. Add one under `jobs:` in tidemill.yaml, then run `tidemill apply`.")
    print_table(
        ["Job", "Stage", "State", "Status", "When", f"Next start ({zone})", "Note"],
        (
            [
                *(job.name, job.stage, job.state, job.status or "never run", first_line(job.when, 50)),
                local(job.next_start, zone)[:-3],
                first_line(job.waiting or (job.last_run.error if job.last_run else None), 70),
            ]
            for job in described
        ),
    )
    return None


@app.command()
def pause(job: JobName) -> None:
    """Stop a job from starting. A run under way finishes."""
    actor, workspace = enter()
    pause_job(actor, workspace, job)
    deliver_requests()
    say(f"{job} is paused.")
    if lines := impact_of(workspace, job).lines:
        say("\n".join(["Until it is resumed, this goes stale or waits:", *lines]), aside=True)


@app.command()
def resume(job: JobName) -> None:
    """Let a paused or suspended job carry on from its next slot."""
    actor, workspace = enter()
    resume_job(actor, workspace, job)
    deliver_requests()
    say(f"{job} is resumed.")


@app.command()
def delete(job: JobName) -> None:
    """Cancel a job's runs, and erase it with its history and logs."""
    actor, workspace = enter(apply=True)
    deleted = delete_job(actor, workspace, job)
    deliver_requests()
    wait_for(actor, workspace, list(deleted.runs.filter(ended=None)), quiet=True)
    tidy(current_home(), set())
    say(f"{job} is deleted, with its runs and logs. Its tables stay.")


@app.command()
def webhook(job: JobName) -> None:
    """Make a new secret for a job's webhook, and print it."""
    actor, workspace = enter(apply=True)
    say(new_webhook_secret(actor, workspace, job))
    address = f"{public_url()}/api/v1/hooks/{workspace.name}/{job}"
    say(f"POST to {address} with the header 'Authorization: Bearer SECRET'.", aside=True)


@app.command("next")
def next_starts(
    cron: Annotated[str, typer.Argument(metavar="CRON")],
    timezone: Annotated[str, typer.Option(metavar="Z")] = "UTC",
    after: Annotated[str | None, typer.Option(metavar="ISO", help="Default: now.")] = None,
    count: Annotated[int, typer.Option(min=1, max=10_000)] = 5,
    as_json: AsJson = False,
) -> None:
    """Say what a cron expression means, and when it next starts."""
    schedule = Schedule(cron, check_timezone(timezone))
    starts = list(islice(schedule.starts(read_instant(after, timezone) if after else datetime.now(UTC)), count))
    if as_json:
        return print_json(starts)
    say(f"{schedule.words} ({timezone})", aside=True)
    for start in starts:
        say(f"{start:%Y-%m-%dT%H:%M:%SZ}  {start.astimezone(ZoneInfo(timezone)):%a %Y-%m-%d %H:%M %Z}")
    return None
