"""The words for where things stand. docs/guarantees.md draws the transitions."""

from enum import StrEnum


class JobState(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    SUSPENDED = "suspended"
    # Never stored: an active job is held for as long as its workspace is over budget.
    HELD = "held"


class Status(StrEnum):
    """Of a run, a step or an attempt. Only steps are ever preparing or blocked."""

    PENDING = "pending"
    PREPARING = "preparing"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"
    BLOCKED = "blocked"


class Trigger(StrEnum):
    SCHEDULE = "schedule"
    CATCH_UP = "catch_up"
    AFTER = "after"
    WEBHOOK = "webhook"
    FILES = "files"
    # A suspended sync, trying whether its source is back.
    PROBE = "probe"
    MANUAL = "manual"
    BACKFILL = "backfill"
    REFETCH = "refetch"


class Cause(StrEnum):
    """Why an attempt did not succeed."""

    ERROR = "error"
    UNREACHABLE = "unreachable"
    TIMED_OUT = "timed_out"
    INTERRUPTED = "interrupted"
    OUTCOME_UNKNOWN = "outcome_unknown"
    DISK_FULL = "disk_full"
    CANCELLED = "cancelled"
    STALE = "stale"


ACTIVE = frozenset({Status.PENDING, Status.PREPARING, Status.RUNNING})
GOOD = frozenset({Status.SUCCEEDED, Status.SKIPPED})
# A person asked for these, so they run while the job is paused or suspended.
BY_HAND = frozenset({Trigger.MANUAL, Trigger.BACKFILL, Trigger.REFETCH})
