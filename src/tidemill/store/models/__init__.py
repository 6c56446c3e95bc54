"""The tables of the state database."""

from tidemill.store.models.alerts import Alert
from tidemill.store.models.cluster import Claim, Host
from tidemill.store.models.definitions import Connection, Job, JobVersion, Model, Tag, Workspace
from tidemill.store.models.history import Extract, Run, Slot, Step, Usage
from tidemill.store.models.people import (
    ApiToken,
    AuditEntry,
    Guess,
    IdempotencyKey,
    Invitation,
    Membership,
    ResetLink,
    Role,
    SignInLink,
    User,
)
from tidemill.store.models.scheduler import Counter, Request, SeenFiles

__all__ = [
    "Alert",
    "ApiToken",
    "AuditEntry",
    "Claim",
    "Connection",
    "Counter",
    "Extract",
    "Guess",
    "Host",
    "IdempotencyKey",
    "Invitation",
    "Job",
    "JobVersion",
    "Membership",
    "Model",
    "Request",
    "ResetLink",
    "Role",
    "Run",
    "SeenFiles",
    "SignInLink",
    "Slot",
    "Step",
    "Tag",
    "Usage",
    "User",
    "Workspace",
]
