"""What passes between the scheduler and a step: a work order in, progress and a result out."""

from datetime import date, datetime
from typing import Any

import msgspec


class WorkOrder(msgspec.Struct, tag=True):
    job_id: int
    job: str
    run: int
    trigger: str
    step: str
    position: int
    attempt: int
    kind: str
    definition: dict[str, Any]
    timezone: str
    # For a run that no slot started, the time at which it was asked for.
    slot: datetime
    interval_start: datetime
    interval_end: datetime
    # The outputs of the steps that it needs, by name.
    inputs: dict[str, dict[str, Any]] = {}
    # What the run's request asked of its steps, such as the range of a refetch.
    arguments: dict[str, Any] = {}
    # The output with which this attempt last asked to wait.
    resume: dict[str, Any] | None = None
    # The wait was cancelled or timed out: tell the other system, and do nothing else.
    abandon: bool = False
    # Someone other than the operator defined it, so the address guard applies.
    guarded: bool = False
    # It loads users' code, so its worker may serve no other run.
    own_worker: bool = False


class Extract(msgspec.Struct):
    table: str
    rows: int
    bytes: int
    # Relative to the run's folder.
    path: str
    day: date | None = None


class Result(msgspec.Struct):
    rows: int | None = None
    # Why there was nothing to do. The steps that need it still run.
    skipped: str | None = None
    # One line for people: "PostgreSQL · updated_at after 09:00".
    detail: str = ""
    # Small and JSON-like. Stored on the step and given to those that need it, also after a retry.
    output: dict[str, Any] = {}
    extracts: list[Extract] = []
    # Free the worker, and call again after this many seconds with `output` as the order's `resume`.
    wait: float | None = None
