"""Users, their API tokens, and links that sign someone in once."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.utils import timezone

from tidemill.actions.actor import Actor, Door
from tidemill.core.errors import BadInput, Conflict, Forbidden, NotFound
from tidemill.store.lookups import first, instant
from tidemill.store.models import ApiToken, Membership, Role, SignInLink, User, Workspace
from tidemill.store.vault import new_token, token_digest
lazy from tidemill.spec.base import check_timezone

TOKEN_LIFE = timedelta(days=365)
LINK_LIFE = timedelta(days=1)


def find_user(email: str) -> User:
    try:
        return User.objects.get_by_natural_key(email)
    except User.DoesNotExist:
        raise NotFound(f"There is no user {email}. Add one with `tidemill user add`.") from None


def checked_email(email: str) -> str:
    try:
        validate_email(email := email.strip().lower())
    except ValidationError:
        raise BadInput("Enter a valid email address, such as name@example.com.") from None
    return email


def choose_password(user: User, password: str) -> None:
    """Slow on purpose, so not for a transaction. The caller saves the user."""
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise BadInput(" ".join(error.messages)) from None
    user.set_password(password)


def new_user(email: str, password: str | None, name: str) -> User:
    """Not yet saved."""
    user = User(email=checked_email(email), name=name.strip())
    user.set_unusable_password()
    if password is not None:
        choose_password(user, password)
    return user


def add_user(actor: Actor, workspace: Workspace, email: str, role: Role, password: str | None, name: str = "") -> User:
    """Without a password, only a link signs them in. The instance's first owner is also its operator."""
    actor.require(Role.OWNER, workspace, "add members")
    actor.require_operator("make an account for someone else. Invite them")
    user = new_user(email, password, name)
    with transaction.atomic():
        if User.objects.filter(email=user.email).exists():
            raise Conflict(f"There is already a user {user.email}. `tidemill user role` gives them a role here.")
        user.is_operator = role is Role.OWNER and actor.is_operator and needs_owner()
        user.save()
        Membership.objects.create(user=user, workspace=workspace, role=role)
        if user.is_operator:
            SignInLink.objects.filter(user=None).delete()
        actor.audit(workspace, "add member", user.email, role)
    return user


def needs_owner() -> bool:
    return not User.objects.filter(is_operator=True).exists()


@transaction.atomic
def set_operator(actor: Actor, user: User, operator: bool) -> None:
    actor.require_operator("say who is an operator")
    user.is_operator = operator
    user.save(update_fields=["is_operator"])
    if needs_owner():
        raise Conflict("The instance would have no operator. Make someone else one first.")
    SignInLink.objects.filter(user=None).delete()
    actor.audit(None, "add operator" if operator else "remove operator", user.email)


@transaction.atomic
def change_profile(actor: Actor, *, name: str | None = None, zone: str | None = None) -> None:
    """An empty `zone` leaves it to the browser."""
    user = actor.person()
    user.name = user.name if name is None else name.strip()
    user.timezone = user.timezone if zone is None else zone and check_timezone(zone)
    user.save(update_fields=["name", "timezone"])
    actor.audit(None, "change profile", user.email)


@dataclass
class TokenInfo:
    id: int
    name: str
    created: datetime
    expires: datetime


def _require_holder(actor: Actor, user: User) -> None:
    if actor.user != user:
        actor.require_operator("manage someone else's tokens")


def list_tokens(actor: Actor, user: User) -> list[TokenInfo]:
    _require_holder(actor, user)
    return [TokenInfo(each.id, each.name, each.created, each.expires) for each in user.tokens.order_by("id")]


@transaction.atomic
def revoke_token(actor: Actor, user: User, token_id: int) -> None:
    _require_holder(actor, user)
    if not user.tokens.filter(id=token_id).delete()[0]:
        raise NotFound(f"{user.email} has no token {token_id}.")
    actor.audit(None, "revoke token", user.email, f"token {token_id}")


@transaction.atomic
def create_token(actor: Actor, user: User, life: timedelta = TOKEN_LIFE, name: str = "") -> str:
    _require_holder(actor, user)
    token = new_token("tm")
    made = ApiToken.objects.create(user=user, name=name, digest=token_digest(token), expires=timezone.now() + life)
    actor.audit(None, "create token", user.email, f"token {made.id} {name}".strip())
    return token


def actor_for_token(token: str, door: Door) -> Actor | None:
    valid = "id IN (SELECT user_id FROM store_apitoken WHERE digest = %s AND expires > %s)"
    user = first(User, valid, token_digest(token), instant(timezone.now()))
    return Actor(door, user) if user else None


@transaction.atomic
def create_link(actor: Actor, user: User | None) -> str:
    """The secret part of a link that signs the user in or, with none, makes the first owner. Older ones lapse."""
    actor.require_operator("make a sign-in link")
    token = new_token("tml")
    SignInLink.objects.filter(user=user).delete()
    SignInLink.objects.create(user=user, digest=token_digest(token), expires=timezone.now() + LINK_LIFE)
    actor.audit(None, "create sign-in link", user.email if user else "first owner")
    return token


def find_link(token: str) -> SignInLink:
    links = SignInLink.objects.filter(digest=token_digest(token), expires__gt=timezone.now())
    if (link := links.select_related("user").first()) is None:
        raise Forbidden("This link has been used or has expired. `tidemill user link EMAIL` prints a new one.")
    return link


@transaction.atomic
def use_link(token: str) -> User:
    link = find_link(token)
    if link.user is None:
        raise Forbidden("This link makes the first owner, and needs an email address and a password.")
    link.delete()
    Actor("web", link.user).audit(None, "sign in", link.user.email, "by a link")
    return link.user


@transaction.atomic
def make_first_owner(token: str, email: str, password: str, name: str = "") -> User:
    if find_link(token).user is not None:
        raise Forbidden("This link is for signing in, not for making an owner.")
    # The link was printed on the machine's terminal, so whoever holds it stands for the operator.
    return add_user(Actor("cli"), Workspace.objects.get(from_files=True), email, Role.OWNER, password, name)
