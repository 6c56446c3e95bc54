"""Who may do what, and who did."""

from typing import ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils import timezone

from tidemill.store.models.definitions import Workspace


class Role(models.TextChoices):
    """Each may do all that those before it may."""

    MEMBER = "member"
    ADMIN = "admin"
    OWNER = "owner"


class Users(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> User:
        return self.get(email=(username or "").strip().lower())


class User(AbstractBaseUser):
    USERNAME_FIELD = "email"

    # In lower case.
    email = models.EmailField(unique=True)
    name = models.TextField(default="")
    # In which pages show times. Empty leaves it to the browser.
    timezone = models.TextField(default="")
    # May define what reaches the host.
    is_operator = models.BooleanField(default=False)

    objects: ClassVar[Users] = Users()

    def __str__(self) -> str:
        return self.name or self.email


class Membership(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="memberships")
    role = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "workspace"], name="one_role")]


class ApiToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.TextField(default="")
    digest = models.TextField(unique=True)
    created = models.DateTimeField(default=timezone.now)
    expires = models.DateTimeField()


class SignInLink(models.Model):
    """Works once. Without a user, it makes the first owner."""

    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    digest = models.TextField(unique=True)
    expires = models.DateTimeField()


class ResetLink(models.Model):
    """Sets a password, once."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    digest = models.TextField(unique=True)
    expires = models.DateTimeField()


class Invitation(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="invitations")
    email = models.EmailField()
    role = models.TextField()
    # None is the command line.
    invited_by = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    digest = models.TextField(unique=True)
    expires = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "email"], name="one_invitation")]


class Guess(models.Model):
    """A try at a password that has not proved right."""

    # Signed, since people type their passwords there by mistake.
    account = models.TextField(db_index=True)
    source = models.TextField(db_index=True)
    at = models.DateTimeField(default=timezone.now)


class IdempotencyKey(models.Model):
    """The run that a caller's key has started."""

    pk = models.CompositePrimaryKey("user_id", "key")
    user = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    key = models.TextField()
    # What was asked for with it.
    request = models.TextField()
    run = models.BigIntegerField()
    expires = models.DateTimeField(db_index=True)


class AuditEntry(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, null=True, related_name="audit")
    at = models.DateTimeField(default=timezone.now)
    # Text, so that it outlasts the user.
    who = models.TextField()
    door = models.TextField()
    action = models.TextField()
    subject = models.TextField()
    detail = models.TextField(default="")
