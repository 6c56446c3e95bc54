"""Commands that show what has run."""

from typing import Annotated

import typer

from tidemill.cli.app import AsJson, RunId, app, enter
from tidemill.cli.output import COLOURS, count, elapsed, first_line, local, print_json, print_table, say
from tidemill.core.errors import NotFound, suggest
from tidemill.core.words import counted
lazy from tidemill.store.queries.jobs import find_job
lazy from tidemill.store.queries.logs import attempt_log
lazy from tidemill.store.queries.runs import ExtractInfo, RunInfo, describe_run, describe_runs, find_run, list_runs


@app.command()
def runs(
    job: Annotated[str | None, typer.Argument(metavar="[JOB]")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000)] = 100,
    before: Annotated[int | None, typer.Option(metavar="RUN", min=1, max=2**62, help="Only older runs.")] = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    _, workspace = enter()
    found = list_runs(workspace, find_job(workspace, job, or_removed=True) if job else None, before=before, limit=limit)
    described, zone = describe_runs(found, steps=as_json), workspace.limits.timezone
    if as_json:
        print_json(described)
    elif described:
        print_table(
            ["Run", "Job", "Status", "Started by", f"Start ({zone})", "Duration", "Rows", "Note"],
            (
                [
                    *(run.id, run.name, run.status, run.started_by, local(run.started, zone)),
                    *(
                        elapsed(run.timed_from, run.ended),
                        count(run.rows),
                        first_line(run.error or run.reason),
                    ),
                ]
                for run in described
            ),
            right=["Run", "Duration", "Rows"],
        )
    else:
        say("There are no runs yet. Start one with `tidemill run JOB`.")


@app.command()
def show(run: RunId, as_json: AsJson = False) -> None:
    """Show a run and its steps."""
    _, workspace = enter()
    described = describe_run(find_run(workspace, run))
    if as_json:
        print_json(described)
    else:
        print_run(described, workspace.limits.timezone)


def print_run(run: RunInfo, zone: str, *, brief: bool = False) -> None:
    about = f"of {run.job}" if run.job else f"({run.title})"
    deleted = f", and deleted {counted(run.deleted, 'row')}" if run.deleted else ""
    say(f"Run {run.id} {about}: {run.status}{deleted}", colour=COLOURS.get(run.status))
    if brief:
        return
    facts = {
        "Started by": run.started_by,
        **({"Version": run.version} if run.job else {"Door": run.door, "SQL": run.sql}),
        "Slot": local(run.slot, zone) and f"{local(run.slot, zone)} ({zone})",
        "Started": local(run.started, zone) and f"{local(run.started, zone)} ({zone})",
        "Duration": elapsed(run.timed_from, run.ended),
        "Rows": count(run.rows),
        "Reason": run.reason,
        "Refetched": run.refetched_by and f"as run {run.refetched_by}",
        "Error": run.error,
    }
    for name, value in [*facts.items(), *(("Warning", warning) for warning in run.warnings)]:
        if value:
            say(f"  {name:<11}{value}".replace("\n", "\n" + " " * 13))
    if run.steps:
        say()
        print_table(
            ["Step", "Status", "Order", "Attempts", "Duration", "Rows", "Note"],
            (
                [
                    *(step.name, step.status, None if step.actual_position is None else step.actual_position + 1),
                    *(step.attempts, elapsed(step.timed_from, step.ended), count(step.rows)),
                    first_line(step.reason or step.error or step.detail),
                ]
                for step in run.steps
            ),
            right=["Order", "Attempts", "Duration", "Rows"],
        )
    if run.extracts:
        say()
        print_extracts(run.extracts)


def print_extracts(extracts: list[ExtractInfo]) -> None:
    print_table(
        ["Extract", "Table", "Day", "Rows", "Bytes", "Note"],
        (
            [
                e.id,
                e.table,
                e.day,
                count(e.rows),
                count(e.bytes),
                e.overwritten_by and f"Overwritten by run {e.overwritten_by}",
            ]
            for e in extracts
        ),
        right=["Extract", "Rows", "Bytes"],
    )


@app.command()
def logs(run: RunId, step: Annotated[str | None, typer.Option(help="Only this step's.")] = None) -> None:
    """Print the log of each attempt in a run."""
    _, workspace = enter()
    described = describe_run(found := find_run(workspace, run))
    if step is not None and step not in (names := [each.name for each in described.steps]):
        raise NotFound(f"Run {run} has no step named '{step}'. {suggest(step, names)}")
    for each in described.steps:
        for number, attempt in enumerate(each.history if step in (None, each.name) else [], 1):
            say(f"── {each.name}, attempt {number}: {attempt.status}", colour=COLOURS.get(attempt.status))
            say(attempt_log(found, each, number).rstrip("\n") or "(no output)")
    if not any(each.history for each in described.steps):
        say(f"No step of run {run} has started. {described.error or described.reason or ''}".strip())
