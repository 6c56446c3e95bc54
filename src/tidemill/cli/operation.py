"""Commands for whoever keeps the instance running."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tidemill.cli.app import AsJson, Options, app, enter, project_home
from tidemill.cli.output import print_json, print_table, say
from tidemill.core.errors import BadInput, Conflict
from tidemill.core.words import counted
lazy from tidemill.actions import keys
lazy from tidemill.engine.lease import alone
lazy from tidemill.home import Home
lazy from tidemill.server import moving
lazy from tidemill.server import restore as restoring
lazy from tidemill.server.backup import back_up
lazy from tidemill.server.doctor import examine
lazy from tidemill.store.database import current_home, open_state
lazy from tidemill.store.hosts import live_hosts

key = typer.Typer(help="Rotate the key that encrypts secrets.", no_args_is_help=True)
app.add_typer(key, name="key")

File = Annotated[Path, typer.Argument(metavar="FILE", dir_okay=False)]


@app.command()
def backup(
    file: File, with_key: Annotated[bool, typer.Option("--with-key", help="Put the key in it too.")] = False
) -> None:
    """Save the state, warehouses, extracts and logs in one file. Tidemill may be running."""
    actor, _ = enter()
    if not file.parent.is_dir():
        raise BadInput(f"There is no folder {file.parent}. Make it, or name another.")
    back_up(actor, current_home(), file, with_key=with_key)
    say(f"Saved {file} ({file.stat().st_size / 10**6:,.1f} MB).")
    say("The project's scripts and .env are not in it, and neither is any other database. Back those up too.")
    if with_key:
        say("It holds the key, so whoever has the file has every secret.")
    else:
        say("The key is not in it. Keep .tidemill/secret.key, or TIDEMILL_SECRET_KEY, in another safe place.")


@app.command()
def restore(
    file: File,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="The old machine's secret.key.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Move the present state aside.")] = False,
) -> None:
    """Bring back a backup, in a project or in an empty folder."""
    home = Home((Options.folder or Path()).resolve())
    if aside := restoring.restore(home, file, key=key, force=force):
        say(f"The state that was here is now in {aside}.")
    open_state(home)
    locked = restoring.settle_in(home)
    say(f"Restored {file}.")
    if locked:
        say(
            f"This key does not open the secrets of {', '.join(locked)}. Restore again with --force and --key, or set "
            "TIDEMILL_SECRET_KEY; or give the files their variables, and run `tidemill apply`.",
            aside=True,
            colour="yellow",
        )


@app.command("move-state")
def move_state() -> None:
    """Carry the state from SQLite to the PostgreSQL database in TIDEMILL_DATABASE_URL."""
    runs = moving.move_state(home := project_home())
    say(f"Moved the state, with {counted(runs, 'run')}. The old one stays in {home.moved}.")


@key.command("rotate")
def rotate_key(
    old_key_stdin: Annotated[
        bool, typer.Option("--old-key-stdin", help="Read the former TIDEMILL_SECRET_KEY.")
    ] = False,
) -> None:
    """Encrypt every secret with a new key. Sessions and links to reports lapse."""
    actor, _ = enter()
    if live_hosts():
        raise Conflict("Tidemill is running for this project. Stop it on every host to rotate the key.")
    old = sys.stdin.readline().rstrip("\r\n") if old_key_stdin else None
    with alone(current_home(), "rotate the key"):
        keys.rotate_key(actor, old)
    say("Every secret is encrypted with the new key. Earlier backups still need the old one.")


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the key, disk, clock, state, mail and every connection."""
    actor, _ = enter()
    findings = list(examine(actor, current_home()))
    if as_json:
        print_json(findings)
    else:
        print_table(["Check", "Status", "Detail"], ([each.check, each.status, each.detail] for each in findings))
    raise typer.Exit(1 if any(each.status == "failed" for each in findings) else 0)
