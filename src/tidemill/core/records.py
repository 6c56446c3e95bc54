"""What the scheduler keeps in memory. The rules change these, and note in `Changes` what must be stored."""

from collections import deque
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any, Literal

from tidemill.core.cron import Schedule
from tidemill.core.plan import Limits, Plan, StepPlan, Version
from tidemill.core.states import BY_HAND, Cause, JobState, Status, Trigger


@dataclass(eq=False, slots=True)
class Workspace:
    id: int
    limits: Limits
    # The run time used in the month that starts on this day.
    month: date = date.min
    used: timedelta = timedelta(0)

    @property
    def held(self) -> bool:
        return self.limits.budget is not None and self.used >= self.limits.budget


@dataclass(eq=False, slots=True)
class Job:
    id: int
    name: str
    workspace: Workspace
    version: Version
    # Every slot up to this instant has been fired or recorded as passed over. It never moves back.
    slots_after: datetime
    # The schedule whose slots those are. It lags the plan's until the old slots are settled.
    schedule: Schedule | None = None
    next_slot: datetime | None = None
    state: JobState = JobState.ACTIVE
    removed: bool = False
    # Why its slots have not been firing, and when that is known to end.
    idle: JobState | None = None
    idle_until: datetime | None = None
    # It missed a start while idle, and has not succeeded since.
    behind: bool = False

    # The listed job that has succeeded since this one last started.
    owed_to: str = ""
    waiting: str = ""
    # What it waits for will not come without someone's help.
    stalled: bool = False

    last_run: int | None = None
    # Of its latest run that started and ended.
    last_status: Status | None = None
    # When its latest successful run started, and when each source was read for the data that it left.
    succeeded: datetime | None = None
    as_of: dict[str, datetime] = field(default_factory=dict)
    failures: int = 0
    # All of those failures were its source not answering.
    outage: bool = False
    probe_at: datetime | None = None

    # Its runs that have not ended, oldest first. Only the first can have steps.
    runs: deque[Run] = field(default_factory=deque)
    wake: datetime | None = None
    # How many runs in a row have ended with the next already waiting.
    overruns: int = 0

    @property
    def plan(self) -> Plan:
        return self.version.plan

    @property
    def standing(self) -> JobState:
        return JobState.HELD if self.state is JobState.ACTIVE and self.workspace.held else self.state


@dataclass(eq=False, slots=True)
class Run:
    id: int
    job: Job
    # Until it starts, the job's newest.
    version: Version
    trigger: Trigger
    requested: datetime
    interval_start: datetime
    interval_end: datetime
    slot: datetime | None = None
    # Later starts may collapse into it while it has not started.
    open: bool = True
    sets_off: bool = True
    # The job whose success set it off.
    after: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)

    status: Status = Status.PENDING
    started: datetime | None = None
    ended: datetime | None = None
    # What it waits for, or why it was skipped.
    reason: str = ""
    # What it waits for will not come without someone's help.
    stalled: bool = False
    error: str | None = None
    cause: Cause | None = None
    rows: int | None = None
    warnings: list[str] = field(default_factory=list)
    as_of: dict[str, datetime] = field(default_factory=dict)
    # Its last retry by hand.
    retried: datetime | None = None
    # Set once it has been told to end early.
    stopping: Cause | None = None

    steps: list[Step] = field(default_factory=list)
    admitted: bool = False
    tick: datetime | None = None
    deadline: datetime | None = None
    # For a delivery, when each ancestor was found to be fresh.
    cleared: dict[Job, datetime] = field(default_factory=dict)
    unfinished: int = 0
    # Steps that hold a worker, since when there has been one, and the total of such stretches.
    busy: int = 0
    busy_since: datetime | None = None
    used: timedelta = timedelta(0)

    @property
    def overtaken(self) -> bool:
        """It is being retried, though a later run of the job has succeeded since."""
        return bool(self.retried and self.started and self.job.succeeded and self.job.succeeded > self.started)

    @property
    def by_hand(self) -> bool:
        return self.trigger in BY_HAND or self.retried is not None


@dataclass(slots=True)
class Attempt:
    started: datetime
    status: Status = Status.RUNNING
    ended: datetime | None = None
    error: str | None = None
    cause: Cause | None = None


@dataclass(eq=False, slots=True)
class Step:
    run: Run
    position: int
    plan: StepPlan
    status: Status = Status.PENDING
    attempts: list[Attempt] = field(default_factory=list)
    # Attempts before this index came before a retry by hand, and no longer count against `retries`.
    first_attempt: int = 0
    ended: datetime | None = None
    # What it waits for, or why it was skipped or blocked.
    reason: str = ""
    error: str | None = None
    cause: Cause | None = None
    rows: int | None = None
    detail: str = ""
    fraction: float | None = None
    warnings: list[str] = field(default_factory=list)
    output: dict[str, Any] = field(default_factory=dict)
    # The end of its backoff, or of its wait for another system.
    not_before: datetime | None = None
    # Its attempt is under way in another system, and `output` says how to ask after it.
    polling: bool = False

    dependants: list[Step] = field(default_factory=list)
    unmet: int = 0
    on_worker: bool = False
    deadline: datetime | None = None
    stopping: Cause | None = None

    @property
    def name(self) -> str:
        return self.plan.name

    @property
    def started(self) -> datetime | None:
        return self.attempts[0].started if self.attempts else None

    @property
    def needs(self) -> list[Step]:
        return [self.run.steps[position] for position in self.plan.needs]


@dataclass(slots=True)
class Outcome:
    """How a step's turn on a worker ended."""

    cause: Cause | None = None
    error: str | None = None
    skipped: str | None = None
    wait: float | None = None
    rows: int | None = None
    detail: str = ""
    warnings: list[str] = field(default_factory=list)
    output: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Slots:
    """Consecutive slots of a job that one run answers for, by running or by saying why not."""

    run: Run
    first: datetime
    last: datetime
    count: int


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that people should hear about."""

    kind: Literal["failed", "suspended", "recovered", "overrun", "budget_warning", "budget_spent"]
    run: Run
    text: str


@dataclass(slots=True)
class Changes:
    """One round's decisions: to be stored together, and only then acted on. The dicts are ordered sets."""

    jobs: dict[Job, None] = field(default_factory=dict)
    runs: dict[Run, None] = field(default_factory=dict)
    steps: dict[Step, None] = field(default_factory=dict)
    slots: list[Slots] = field(default_factory=list)
    charges: list[tuple[Job, date, timedelta]] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    start: list[Step] = field(default_factory=list)
    stop: list[Step] = field(default_factory=list)
    # Polling steps that ended early; the other system should be told.
    abandon: list[Step] = field(default_factory=list)
    ended: list[Run] = field(default_factory=list)
