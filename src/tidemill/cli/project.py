"""Commands that set a project up and keep it running."""

from pathlib import Path
from typing import Annotated

import typer

from tidemill.cli.app import Options, app, open_project, project_home
from tidemill.cli.output import say

Port = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
SIGNS = {"add": ("+", "green"), "change": ("~", "yellow"), "remove": ("-", "red")}


@app.command()
def demo(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 8750, or any if that is taken.")] = None,
    host: Host = "127.0.0.1",
) -> None:
    """Start a sample shop, with all four stages running."""
    from tidemill.demo import run_demo

    run_demo((Options.folder or Path("tidemill-demo")).resolve(), host, port)


@app.command()
def init() -> None:
    """Write a starter project around the data files in this folder."""
    from tidemill.spec.starter import write_starter

    tables = write_starter((Options.folder or Path()).resolve())
    if tables:
        say(f"Wrote tidemill.yaml, with a sync of {len(tables)} {'tables' if len(tables) > 1 else 'table'}.")
    else:
        say("Found no data files here, so wrote data/example.csv, and tidemill.yaml around it.")
    say("Next: `tidemill run load` loads the files once, and `tidemill up` keeps it running and opens the web app.")


@app.command()
def up(
    port: Port = 8750,
    host: Host = "127.0.0.1",
    watch: Annotated[bool, typer.Option("--watch/--no-watch", help="Apply the files as they change.")] = True,
) -> None:
    """Run the scheduler and the web app."""
    from tidemill.server.up import Server

    with Server(project_home(), host, port, watch=watch) as server:
        server.serve()


@app.command()
def apply(dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False) -> None:
    """Make the project files the running version."""
    open_project()
    from tidemill.actions.actor import COMMAND_LINE
    from tidemill.actions.apply import apply_files

    changes = apply_files(COMMAND_LINE, dry_run=dry_run)
    for change in changes:
        sign, colour = SIGNS[change.verb]
        say(f"{sign} {change.kind} {change.name}", colour=colour)
        for line in change.diff if change.verb == "change" else ():
            say(f"    {line}")
    total = f"{len(changes)} {'changes' if changes[1:] else 'change'}"
    say("Nothing to change." if not changes else f"Would apply {total}." if dry_run else f"Applied {total}.")
