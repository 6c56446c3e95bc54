"""Users, their API tokens, and links that sign someone in once."""

from datetime import timedelta

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.utils import timezone

from tidemill.actions.actor import Actor, Door
from tidemill.core.errors import BadInput, Conflict, Forbidden, NotFound
from tidemill.store.models import ApiToken, Membership, Role, SignInLink, User, Workspace
from tidemill.store.vault import new_token, token_digest

TOKEN_LIFE = timedelta(days=365)
LINK_LIFE = timedelta(days=1)


def find_user(email: str) -> User:
    try:
        return User.objects.get_by_natural_key(email)
    except User.DoesNotExist:
        raise NotFound(f"There is no user {email}. Add one with `tidemill user add`.") from None


def add_user(actor: Actor, workspace: Workspace, email: str, role: Role, password: str | None, name: str = "") -> User:
    """Without a password, only a link signs them in. The instance's first owner is also its operator."""
    actor.require(Role.OWNER, workspace, "add members")
    user = User(email=email.strip().lower(), name=name.strip())
    try:
        validate_email(user.email)
        if password is not None:
            validate_password(password, user)
    except ValidationError as error:
        raise BadInput(" ".join(error.messages)) from None
    user.set_password(password)  # slow on purpose, so outside the transaction
    with transaction.atomic():
        if User.objects.filter(email=user.email).exists():
            raise Conflict(f"There is already a user {user.email}.")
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
def create_token(actor: Actor, user: User, life: timedelta = TOKEN_LIFE) -> str:
    if actor.user != user:
        actor.require_operator("make a token for someone else")
    token = new_token("tm")
    ApiToken.objects.create(user=user, digest=token_digest(token), expires=timezone.now() + life)
    actor.audit(None, "create token", user.email)
    return token


def actor_for_token(token: str, door: Door) -> Actor | None:
    users = User.objects.filter(tokens__digest=token_digest(token), tokens__expires__gt=timezone.now())
    return next((Actor(door, user) for user in users), None)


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
    return link.user


@transaction.atomic
def make_first_owner(token: str, email: str, password: str, name: str = "") -> User:
    if find_link(token).user is not None:
        raise Forbidden("This link is for signing in, not for making an owner.")
    # The link was printed on the machine's terminal, so whoever holds it stands for the operator.
    return add_user(Actor("cli"), Workspace.objects.get(from_files=True), email, Role.OWNER, password, name)
