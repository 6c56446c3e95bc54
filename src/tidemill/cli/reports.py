"""Commands for indexes, reports and alerts."""

import shutil
from pathlib import Path
from typing import Annotated, Any
lazy import json

import typer

from tidemill.cli.app import AsJson, JobName, RunId, app, enter
from tidemill.cli.output import first_line, local, print_json, print_table, say
lazy from tidemill.actions.reports import preview_report, send_test
lazy from tidemill.actions.search import search
lazy from tidemill.store.queries.alerts import list_alerts
lazy from tidemill.store.queries.runs import find_run
lazy from tidemill.store.reports import report_file

Folder = Annotated[Path, typer.Option("--out", metavar="DIR", help="Where to put it.")]


@app.command("search", context_settings={"ignore_unknown_options": True})
def search_index(
    job: JobName,
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    filters: Annotated[list[str] | None, typer.Option("--filter", metavar="COLUMN=VALUE")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    offset: Annotated[int, typer.Option(min=0)] = 0,
    as_json: AsJson = False,
) -> None:
    """Search an index."""
    actor, workspace = enter()

    found = search(actor, workspace, job, text, filters or [], limit, offset)
    if as_json:
        return print_json(found.rows)
    columns = [name for name in (found.rows[0] if found.rows else ()) if name not in ("_score", "_snippets")]

    def cell(row: dict[str, Any], name: str) -> str:
        if parts := row["_snippets"].get(name):
            return "".join(f"[{part['text']}]" if part["match"] else part["text"] for part in parts)
        value = json.loads(raw := bytes(row[name]))
        return first_line(value if value is None or isinstance(value, str) else raw.decode(), 60)

    if found.rows:
        print_table(columns, ([cell(row, name) for name in columns] for row in found.rows))
    say(f"{offset + 1}-{offset + len(found.rows)} of {found.total:,}" if found.rows else "Nothing matches.", aside=True)
    return None


@app.command()
def preview(
    job: JobName,
    out: Folder = Path(),
    to: Annotated[str | None, typer.Option(metavar="EMAIL", help="Mail it there as a test instead.")] = None,
) -> None:
    """Make a report and its message now, without delivering them."""
    actor, workspace = enter(apply=True)
    if to:
        return say(f"Sent a test to {send_test(actor, workspace, job, to)}.")
    out.mkdir(parents=True, exist_ok=True)
    with preview_report(actor, workspace, job) as (letter, file):
        (message := out / f"preview-{file.stem}-message.html").write_text(letter.as_html(), "utf-8")
        say(f"Wrote {shutil.copy(file, out / f'preview-{file.name}')} and {message}.")
    return None


@app.command()
def report(run: RunId, out: Folder = Path()) -> None:
    """Save a copy of the file that a delivery sent."""
    _, workspace = enter()
    file = report_file(find_run(workspace, run))
    out.mkdir(parents=True, exist_ok=True)
    say(str(shutil.copy(file, out / f"run-{run}-{file.name}")))


@app.command()
def alerts(as_json: AsJson = False) -> None:
    """List the latest alerts, and whether each has been sent."""
    _, workspace = enter()
    found, zone = list_alerts(workspace), workspace.limits.timezone
    if as_json:
        print_json(found)
    elif found:
        rows = ([local(a.raised, zone), a.subject, a.to, a.status, first_line(a.error)] for a in found)
        print_table([f"Raised ({zone})", "Alert", "To", "Status", "Note"], rows)
    else:
        say("There have been no alerts.")
