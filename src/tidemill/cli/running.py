"""Commands that start and stop runs."""

from datetime import date, datetime, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from tidemill.cli.app import AsJson, JobName, RunId, app, enter
from tidemill.cli.output import print_json, say
from tidemill.core.errors import BadInput
from tidemill.core.words import counted
lazy from tidemill.actions import runs
lazy from tidemill.actions.acknowledge import acknowledge_run
lazy from tidemill.actions.actor import Actor
lazy from tidemill.actions.runs import cancel_run, retry_run, run_job
lazy from tidemill.cli.history import print_run
lazy from tidemill.cli.waiting import wait_for
lazy from tidemill.store.models import Run, Workspace
lazy from tidemill.store.queries.jobs import find_job
lazy from tidemill.store.queries.runs import describe_run, find_run


def attend(actor: Actor, workspace: Workspace, run: Run, as_json: bool) -> None:
    """Waits for a run and its followers, prints it, and sets the exit status."""
    well = wait_for(actor, workspace, [run])
    described = describe_run(find_run(workspace, run.id))
    if as_json:
        print_json(described)
    else:
        print_run(described, workspace.limits.timezone, brief=True)
    raise typer.Exit(0 if well else 1)


@app.command()
def run(
    job: JobName,
    only: Annotated[bool, typer.Option("--only", help="Set off no other job.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run a job now, and wait for it and the jobs that follow it."""
    actor, workspace = enter(apply=True)
    attend(actor, workspace, run_job(actor, workspace, job, only=only), as_json)


@app.command()
def retry(
    run: RunId,
    step: Annotated[str | None, typer.Option(help="Only this step, and those that need it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run again what failed or was blocked in a run, as its job was then."""
    actor, workspace = enter(apply=True)  # the fix may be to a connection
    attend(actor, workspace, retry_run(actor, workspace, run, step), as_json)


@app.command()
def cancel(run: RunId) -> None:
    """Cancel a run, with its processes and queries."""
    actor, workspace = enter()
    wait_for(actor, workspace, [found := cancel_run(actor, workspace, run)], quiet=True)
    found.refresh_from_db()
    say(f"Run {run} of {found.job.name} is {found.status}.")


@app.command()
def ack(run: RunId) -> None:
    """Acknowledge a failed run, which takes it off the Failed tab."""
    actor, workspace = enter()
    say(f"Run {run} of {acknowledge_run(actor, workspace, run).job.name} is acknowledged.")


@app.command()
def backfill(
    job: JobName,
    start: Annotated[str | None, typer.Option("--from", metavar="D", help="A day or a time, included.")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="D", help="A day or a time, included.")] = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Cancel the job's backfill instead.")] = False,
) -> None:
    """Run a job for each of its slots in a past range, in order."""
    actor, workspace = enter(apply=not cancel)
    if cancel:
        wait_for(actor, workspace, cancelled := runs.cancel_backfill(actor, workspace, job), quiet=True)
        return say(f"Cancelled {counted(len(cancelled), 'run')} of the backfill.")
    if not (start and end):
        raise BadInput("Give the range, as in --from 2027-01-01 --to 2027-01-31.")
    zone = find_job(workspace, job).current.plan.timezone
    queued = runs.backfill(actor, workspace, job, read_instant(start, zone), read_instant(end, zone, end_of_day=True))
    say(f"Backfilling {counted(len(queued), 'slot')} of {job}. Ctrl-C cancels the rest.", aside=True)
    raise typer.Exit(0 if wait_for(actor, workspace, queued) else 1)


def read_instant(text: str, timezone: str, *, end_of_day: bool = False) -> datetime:
    """A time without an offset is in the given zone."""
    try:
        instant = datetime.fromisoformat(text.strip())
    except ValueError:
        raise BadInput(f"'{text}' is not a day or a time. Write it as 2027-01-04 or 2027-01-04T08:00.") from None
    if not 1970 <= instant.year < 9000:
        raise BadInput(f"'{text}' is out of range. Use a year from 1970 to 8999.")
    if end_of_day and len(text.strip()) <= len(date.min.isoformat()):
        instant += timedelta(days=1, microseconds=-1)
    return instant if instant.tzinfo else instant.replace(tzinfo=ZoneInfo(timezone))
