"""Commands for users and tokens."""

import sys
from datetime import timedelta
from enum import StrEnum
from typing import Annotated

import typer

from tidemill.cli.app import app, enter
from tidemill.cli.output import say

user = typer.Typer(help="Add users and sign them in.", no_args_is_help=True)
token = typer.Typer(help="Make API tokens.", no_args_is_help=True)
app.add_typer(user, name="user")
app.add_typer(token, name="token")

Email = Annotated[str, typer.Argument(metavar="EMAIL")]
# As in the store, which `--help` must not load.
RoleName = StrEnum("RoleName", ["member", "admin", "owner"])


@user.command("add")
def add_user(
    email: Email,
    role: Annotated[RoleName, typer.Option()] = RoleName.member,
    name: Annotated[str, typer.Option()] = "",
    password_stdin: Annotated[bool, typer.Option("--password-stdin", help="Read it, rather than ask.")] = False,
) -> None:
    """Add a user to the workspace."""
    actor, workspace = enter()
    from tidemill.actions import people
    from tidemill.store.models import Role

    if password_stdin:
        password = sys.stdin.readline().rstrip("\r\n")
    else:
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    added = people.add_user(actor, workspace, email, Role(role), password, name)
    say(f"Added {added.email} to {workspace.name} as {role}{', and as the operator' if added.is_operator else ''}.")


@user.command("link")
def sign_in_link(email: Email) -> None:
    """Print a link that signs a user in, once."""
    actor, _ = enter()
    from tidemill.actions import people
    from tidemill.presence import public_url
    from tidemill.store.database import current_home

    say(f"{public_url(current_home())}/link/{people.create_link(actor, people.find_user(email))}")


@token.command("create")
def create_token(email: Email, days: Annotated[int, typer.Option(min=1, max=3650)] = 365) -> None:
    """Print a new API token for a user."""
    actor, _ = enter()
    from tidemill.actions import people

    say(people.create_token(actor, people.find_user(email), timedelta(days=days)))
