"""Signing in with a password, changing it, and setting a new one by a link."""

import logging
import threading
from datetime import timedelta

from django.contrib.auth import authenticate
from django.db import connection, transaction
from django.utils import timezone

from tidemill.actions.actor import Actor
from tidemill.actions.mailing import require_mailer, send_mail
from tidemill.actions.people import choose_password
from tidemill.core.errors import BadInput, Forbidden, TidemillError
from tidemill.store.hosts import public_url
from tidemill.store.models import Connection, Guess, ResetLink, SignInLink, User
from tidemill.store.vault import new_token, sign, token_digest

log = logging.getLogger(__name__)

WINDOW = timedelta(minutes=15)
MOST_FOR_AN_ACCOUNT, MOST_FROM_A_SOURCE = 5, 50
RESET_LIFE = timedelta(hours=2)


class Throttled(Forbidden):
    pass


def check_password(email: str, password: str, source: str) -> User | None:
    """`source` is the caller's network address. An unknown address is treated just like a known one."""
    account = _count_try("password", email, source)
    user = authenticate(username=email, password=password)
    if not isinstance(user, User):
        return None
    Guess.objects.filter(account=account).delete()
    return user


def sign_in(email: str, password: str, source: str) -> User | None:
    if user := check_password(email, password, source):
        Actor("web", user).audit(None, "sign in", user.email, f"from {source}")
    return user


def change_password(actor: Actor, old: str, new: str, source: str) -> None:
    """It ends the user's sessions. A page keeps its own with Django's `update_session_auth_hash`."""
    user = actor.person()
    if check_password(user.email, old, source) is None:
        raise BadInput("That is not your present password.")
    set_password(actor, user, new)


def set_password(actor: Actor, user: User, password: str) -> None:
    if actor.user != user:
        actor.require_operator("set someone else's password")
    choose_password(user, password)
    with transaction.atomic():
        user.save(update_fields=["password"])
        for links in (ResetLink.objects, SignInLink.objects):
            links.filter(user=user).delete()
        Guess.objects.filter(account=sign(["password", user.email])).delete()
        actor.audit(None, "change password", user.email)


def request_reset(email: str, source: str) -> None:
    """Mails a link if there is such a user. Neither the answer nor the time that it takes tells whether there is."""
    mailer = require_mailer()
    _count_try("reset", email, source)
    threading.Thread(target=_mail_reset, args=(mailer, email.strip().lower()), daemon=True).start()


def find_reset(token: str) -> User:
    if (link := ResetLink.objects.filter(digest=token_digest(token), expires__gt=timezone.now()).first()) is None:
        raise Forbidden("This link has been used or has expired. Ask for a new one.")
    return link.user


def reset_password(token: str, password: str) -> User:
    set_password(Actor("web", user := find_reset(token)), user, password)
    return user


def _mail_reset(mailer: Connection, email: str) -> None:
    try:
        if user := User.objects.filter(email=email).first():
            token = new_token("tmr")
            ResetLink(user=user, digest=token_digest(token), expires=timezone.now() + RESET_LIFE).save()
            Actor("web").audit(None, "request password reset", email)
            text = "This link sets a new password, once. If you did not ask for it, you need do nothing."
            send_mail(mailer, email, "Your Tidemill password", f"{text}\n\n{public_url()}/reset/{token}\n")
    except TidemillError as error:
        log.warning("The password reset for %s was not sent: %s", email, error)
    finally:
        connection.close()


@transaction.atomic
def _count_try(purpose: str, email: str, source: str) -> str:
    """Before the password is looked at, so that tries made all at once count too."""
    account, guesses = sign([purpose, email.strip().lower()]), Guess.objects
    guesses.filter(at__lt=timezone.now() - WINDOW).delete()
    if (
        guesses.filter(account=account).count() >= MOST_FOR_AN_ACCOUNT
        or guesses.filter(source=source).count() >= MOST_FROM_A_SOURCE
    ):
        raise Throttled(f"Too many tries. Wait {WINDOW.seconds // 60} minutes, or ask the operator for a sign-in link.")
    guesses.create(account=account, source=source)
    return account
