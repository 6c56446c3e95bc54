"""Commands for workspaces and their audit log."""

from typing import Annotated

import typer

from tidemill.cli.app import AsJson, app, enter
from tidemill.cli.output import first_line, local, print_json, print_table, say
lazy from tidemill.actions import workspaces
lazy from tidemill.actions.audit import read_audit
lazy from tidemill.actions.workspaces import create_workspace
lazy from tidemill.cli.waiting import deliver_requests
lazy from tidemill.engine.housekeeping import tidy
lazy from tidemill.store.database import current_home

group = typer.Typer(help="List, add and delete workspaces.", no_args_is_help=True)
app.add_typer(group, name="workspace")

Name = Annotated[str, typer.Argument(metavar="NAME")]


@group.command("list")
def list_workspaces() -> None:
    """List them, each with its parent."""
    actor, _ = enter()
    rows = ([each.name, each.parent and each.parent.name, each.limits.timezone] for each in actor.workspaces())
    print_table(["Workspace", "Parent", "Timezone"], rows)


@group.command("add")
def add_workspace(
    name: Name, timezone: Annotated[str | None, typer.Option(help="Default: the parent's.")] = None
) -> None:
    """Add one under the project's, or under that of `tidemill --workspace`."""
    actor, parent = enter()
    say(f"Added {create_workspace(actor, parent, name, timezone).name} under {parent.name}.")


@group.command("delete")
def delete_workspace(name: Name, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False) -> None:
    """Delete one, with its jobs, history and embedded warehouse."""
    actor, _ = enter()
    workspace = actor.workspace(name)
    if not yes:
        typer.confirm(f"Delete {name}, with its jobs, history and embedded warehouse?", abort=True, err=True)
    workspaces.delete_workspace(actor, workspace)
    deliver_requests()
    tidy(current_home(), set())
    say(f"Deleted {name}.")


@app.command()
def audit(
    who: Annotated[str | None, typer.Option(metavar="EMAIL")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000)] = 50,
    before: Annotated[int | None, typer.Option(metavar="ENTRY", min=1, max=2**62, help="Only older ones.")] = None,
    as_json: AsJson = False,
) -> None:
    """List who changed or did what, newest first."""
    actor, workspace = enter()
    entries, zone = read_audit(actor, workspace, before=before, limit=limit, who=who), workspace.limits.timezone
    if as_json:
        print_json(entries)
    else:
        print_table(
            ["Entry", f"When ({zone})", "Who", "Door", "Action", "Subject", "Detail"],
            ([e.id, local(e.at, zone), e.who, e.door, e.action, e.subject, first_line(e.detail)] for e in entries),
        )
