"""What the scheduler knows of the definitions. Plans never change: saving makes new ones."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from tidemill.core.cron import Schedule

DEFAULT_QUEUE = "default"


@dataclass(frozen=True, slots=True)
class StepPlan:
    name: str
    kind: str = ""
    # Positions in the job's plan, all before this step's own.
    needs: tuple[int, ...] = ()
    when: Literal["success", "failure", "always"] = "success"
    retries: int = 0
    timeout: timedelta | None = None
    connections: tuple[str, ...] = ()
    if_interrupted: Literal["repeat", "retry", "ask"] = "retry"
    reaches_host: bool = False
    own_worker: bool = False
    # Which of a cluster's workers may run it.
    queue: str = DEFAULT_QUEUE
    counts_rows: bool = True
    skip: str | None = None
    summary: str = ""
    # Only the worker reads it.
    definition: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Plan:
    """One version of a job."""

    # In logical order.
    steps: tuple[StepPlan, ...]
    timezone: str = "UTC"
    schedule: Schedule | None = None
    catch_up: Literal["none", "latest", "all"] = "latest"
    after: tuple[str, ...] = ()
    # `after`, and the jobs that write what it reads.
    upstream: tuple[str, ...] = ()
    timeout: timedelta = timedelta(hours=1)
    retry_delay: timedelta = timedelta(seconds=2)
    suspend_after: int = 5
    due: timedelta | None = None
    # A sync: data enters here, and each of its branches is a table that may load without the others.
    is_source: bool = False
    # For a source, the age at which its data is stale.
    max_age: timedelta | None = None
    # For a delivery, what it does about stale data.
    stale: Literal["wait", "send", "skip"] | None = None
    # A model run: someone is waiting for their statement. It keeps its own plan, and no grid or alert applies.
    ad_hoc: bool = False

    @property
    def awaited(self) -> bool:
        """Whether someone waits for it to arrive."""
        return self.stale is not None or self.due is not None


@dataclass(frozen=True, slots=True)
class Version:
    id: int
    # When the schedule that it has was saved.
    rescheduled: datetime
    plan: Plan
    # Someone other than the operator said what it does.
    guarded: bool = False


@dataclass(frozen=True, slots=True)
class Limits:
    """A workspace's settings, as far as they bear on when things run."""

    timezone: str = "UTC"
    grid: timedelta | None = None
    budget: timedelta | None = None
    # How many steps may use each connection at once.
    connections: dict[str, int] = field(default_factory=dict)
