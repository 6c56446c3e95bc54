"""Commands that set a project up and keep it running."""

from pathlib import Path
from typing import Annotated

import typer

from tidemill.cli.app import Options, app, enter, open_project, project_home
from tidemill.cli.output import print_json, say
from tidemill.core.errors import BadInput
from tidemill.core.words import counted
lazy from tidemill.actions.actor import COMMAND_LINE
lazy from tidemill.actions.apply import apply_files
lazy from tidemill.actions.export import export_files, export_text
lazy from tidemill.core.plan import DEFAULT_QUEUE
lazy from tidemill.demo import run_demo
lazy from tidemill.server.up import Server
lazy from tidemill.server.worker import work
lazy from tidemill.spec.files import check_project
lazy from tidemill.spec.schema import project_schema
lazy from tidemill.spec.starter import write_empty, write_starter

Port = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
SIGNS = {"add": ("+", "green"), "change": ("~", "yellow"), "remove": ("-", "red")}


@app.command()
def demo(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 8750, or any if that is taken.")] = None,
    host: Host = "127.0.0.1",
) -> None:
    """Start a sample shop, with all four stages running."""
    run_demo((Options.folder or Path("tidemill-demo")).resolve(), host, port)


@app.command()
def init(
    empty: Annotated[bool, typer.Option("--empty", help="Define nothing, to build in the web app.")] = False,
) -> None:
    """Write a starter project around the data files in this folder."""
    folder = (Options.folder or Path()).resolve()
    if empty:
        write_empty(folder)
        return say("Wrote an empty tidemill.yaml. Next: `tidemill up` opens the web app, which guides you from there.")
    if tables := write_starter(folder):
        say(f"Wrote tidemill.yaml, with a sync of {counted(len(tables), 'table')}.")
    else:
        say("Found no data files here, so wrote data/example.csv, and tidemill.yaml around it.")
    say("Next: `tidemill run load` loads the files once, and `tidemill up` keeps it running and opens the web app.")
    return None


@app.command()
def up(
    port: Port = 8750,
    host: Host = "127.0.0.1",
    watch: Annotated[bool, typer.Option("--watch/--no-watch", help="Apply the files as they change.")] = True,
    sql_port: Annotated[int | None, typer.Option(min=0, max=65535, help="Also speak the PostgreSQL protocol.")] = None,
) -> None:
    """Run the scheduler and the web app."""
    with Server(project_home(), host, port, watch=watch, sql_port=sql_port) as server:
        server.serve()


@app.command()
def worker(
    queue: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Serve this queue. May be repeated.")] = None,
) -> None:
    """Run the steps of a cluster."""
    names = [name.strip() for each in queue or () for name in each.split(",") if name.strip()]
    work(project_home(), list(dict.fromkeys(names)) or [DEFAULT_QUEUE])


@app.command()
def apply(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Discard all that was done in the app.")] = False,
) -> None:
    """Make the project files the running version."""
    open_project()
    applied = apply_files(COMMAND_LINE, dry_run=dry_run, force=force)
    for change in applied.changes:
        sign, colour = SIGNS[change.verb]
        say(f"{sign} {change.kind} {change.name}", colour=colour)
        for line in change.diff if change.verb == "change" else ():
            say(f"    {line}")
    for kept in applied.kept:
        say(f"Kept {kept}. `tidemill export --write` puts that in the files.")
    for warning in applied.warnings:
        say(warning, aside=True, colour="yellow")
    total = counted(len(applied.changes), "change")
    say("Nothing to change." if not applied.changes else f"Would apply {total}." if dry_run else f"Applied {total}.")


@app.command()
def export(
    write: Annotated[bool, typer.Option("--write", help="Replace the project's own files instead.")] = False,
    to: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the files to this folder instead.")] = None,
) -> None:
    """Print all that is defined as one tidemill.yaml, without secrets."""
    actor, workspace = enter()
    if write and not workspace.from_files:
        raise BadInput(f"The project files describe another workspace than {workspace.name}. Use --to DIR.")
    if not (write or to):
        return print(export_text(actor, workspace), end="")
    attic = export_files(actor, workspace, folder := to.resolve() if to else project_home().project)
    return say(f"Wrote the files in {folder}." + (f" Those that they replace are in {attic}." if attic else ""))


@app.command()
def check() -> None:
    """Check the project files. It needs no secrets, and changes nothing."""
    project, warnings = check_project(project_home().project)
    for warning in warnings:
        say(warning, aside=True)
    say(f"The project is fine. Jobs: {len(project.jobs)}. Models: {len(project.models)}.")


@app.command()
def schema() -> None:
    """Print the JSON Schema of tidemill.yaml, for an editor's completion."""
    print_json(project_schema())
