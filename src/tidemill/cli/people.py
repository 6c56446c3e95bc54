"""Commands for users and tokens."""

import sys
from datetime import timedelta
from enum import StrEnum
from typing import Annotated

import typer

from tidemill.cli.app import AsJson, app, enter
from tidemill.cli.output import local, print_json, print_table, say
lazy from tidemill.actions import invitations, members, passwords, people
lazy from tidemill.store.hosts import public_url
lazy from tidemill.store.models import Role

user = typer.Typer(help="Manage a workspace's members.", no_args_is_help=True)
token = typer.Typer(help="Make, list and revoke API tokens.", no_args_is_help=True)
app.add_typer(user, name="user")
app.add_typer(token, name="token")

Email = Annotated[str, typer.Argument(metavar="EMAIL")]
FromStdin = Annotated[bool, typer.Option("--password-stdin", help="Read it, rather than ask.")]
# As in the store, which `--help` must not load.
RoleName = StrEnum("RoleName", ["member", "admin", "owner"])


@user.command("add")
def add_user(
    email: Email,
    role: Annotated[RoleName, typer.Option()] = RoleName.member,
    name: Annotated[str, typer.Option()] = "",
    password_stdin: FromStdin = False,
) -> None:
    """Add a user to the workspace."""
    actor, workspace = enter()
    added = people.add_user(actor, workspace, email, Role(role), _read_password(password_stdin), name)
    say(f"Added {added.email} to {workspace.name} as {role}{', and as the operator' if added.is_operator else ''}.")


@user.command("list")
def list_members(as_json: AsJson = False) -> None:
    """List the workspace's members."""
    actor, workspace = enter()
    found = members.list_members(actor, workspace)
    if as_json:
        print_json(found)
    else:
        rows = ([m.email, m.name, m.role + ", operator" * m.operator, m.workspace] for m in found)
        print_table(["Email", "Name", "Role", "From"], rows)


@user.command("invite")
def invite(
    email: Email,
    role: Annotated[RoleName, typer.Option()] = RoleName.member,
    mail: Annotated[bool, typer.Option("--mail", help="Also send it.")] = False,
) -> None:
    """Print a link with which someone joins the workspace."""
    actor, workspace = enter()
    say(invitations.invite(actor, workspace, email, Role(role), by_mail=mail))


@user.command("role")
def set_role(email: Email, role: Annotated[RoleName, typer.Argument()]) -> None:
    """Give a user a role in the workspace."""
    actor, workspace = enter()
    members.set_role(actor, workspace, email, Role(role))
    say(f"{email} is now {role} in {workspace.name}.")


@user.command("remove")
def remove_member(email: Email) -> None:
    """End a member's access to the workspace."""
    actor, workspace = enter()
    members.remove_member(actor, workspace, email)
    say(f"Removed {email} from {workspace.name}.")


@user.command("operator")
def set_operator(email: Email, off: Annotated[bool, typer.Option("--off", help="No longer.")] = False) -> None:
    """Let a user define what reaches this machine."""
    actor, _ = enter()
    people.set_operator(actor, people.find_user(email), not off)
    say(f"{email} is {'no longer' if off else 'now'} an operator.")


@user.command("password")
def set_password(email: Email, password_stdin: FromStdin = False) -> None:
    """Set a user's password, and end their sessions."""
    actor, _ = enter()
    passwords.set_password(actor, people.find_user(email), _read_password(password_stdin))
    say(f"{email} has a new password.")


@user.command("link")
def sign_in_link(email: Email) -> None:
    """Print a link that signs a user in, once."""
    actor, _ = enter()
    say(f"{public_url()}/link/{people.create_link(actor, people.find_user(email))}")


@token.command("create")
def create_token(
    email: Email,
    days: Annotated[int, typer.Option(min=1, max=3650)] = 365,
    name: Annotated[str, typer.Option(help="What it is for.")] = "",
) -> None:
    """Print a new API token for a user."""
    actor, _ = enter()
    say(people.create_token(actor, people.find_user(email), timedelta(days=days), name))


@token.command("list")
def list_tokens(email: Email, as_json: AsJson = False) -> None:
    """List a user's tokens."""
    actor, workspace = enter()
    tokens, zone = people.list_tokens(actor, people.find_user(email)), workspace.limits.timezone
    if as_json:
        print_json(tokens)
    else:
        rows = ([each.id, each.name, local(each.created, zone), local(each.expires, zone)] for each in tokens)
        print_table(["Token", "Name", "Made", "Expires"], rows)


@token.command("revoke")
def revoke_token(email: Email, id: Annotated[int, typer.Argument(metavar="TOKEN")]) -> None:
    """Revoke a token, by its number in the list."""
    actor, _ = enter()
    people.revoke_token(actor, people.find_user(email), id)
    say(f"Token {id} is revoked.")


def _read_password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
