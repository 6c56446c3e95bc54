"""A job: its triggers, its limits and its steps."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from tidemill.core.cron import normalize
from tidemill.core.errors import suggest
from tidemill.core.graph import Cycle, logical_order
from tidemill.core.plan import DEFAULT_QUEUE
from tidemill.spec.base import Definition, Duration, Mistake, Name, Several, Timezone, within
from tidemill.spec.cache import CacheJob
from tidemill.spec.deliver import Deliver
from tidemill.spec.index import Index
from tidemill.spec.scope import Scope
from tidemill.spec.steps import AnyStep, Shorthand, Step
from tidemill.spec.sync import Sync

Stage = Literal["sync", "transform", "index", "deliver"]
STAGES: dict[str, Stage] = {
    "sync": "sync",
    "cache": "transform",
    "index": "index",
    "deliver": "deliver",
    "steps": "transform",
}
MAX_STEPS = 20_000


def _cron(text: str) -> str:
    normalize(text)
    return text


Cron = Annotated[str, AfterValidator(_cron)]


class FileTrigger(Definition):
    source: str = Field(alias="from", description="A connection of kind files")
    path: str = Field("*", description="A glob")
    every: Duration = Field(timedelta(seconds=5), ge=timedelta(seconds=1), description="How often to look")


class Job(Definition):
    title: str | None = Field(None, max_length=200)
    stage: Stage | None = Field(None, description="Where a job of steps stands on the Pipeline page")

    cron: Cron | None = None
    timezone: Timezone | None = Field(None, description="Default: the workspace's")
    catch_up: Literal["none", "latest", "all"] = "latest"
    after: Several[str] = Field(default_factory=list)
    webhook: bool = False
    on_files: FileTrigger | None = None

    due: Duration | None = Field(None, description="How long after its slot it should have ended")
    max_age: Duration | None = Field(None, description="For a sync: deliveries wait while its data is older")
    timeout: Duration = Field(timedelta(hours=1), gt=timedelta(0), description="For a whole run")
    retries: int = Field(0, ge=0, le=100, description="For each step")
    retry_delay: Duration = Field(timedelta(seconds=2), description="Before the first retry; it then doubles")
    suspend_after: int = Field(5, ge=0, description="Failed runs in a row; 0 never suspends")
    queue: Name = Field(DEFAULT_QUEUE, description="In a cluster, which workers run its steps")

    sync: Sync | None = None
    cache: CacheJob | None = None
    index: Index | None = None
    deliver: Deliver | None = None
    steps: dict[Name, AnyStep] | None = Field(None, min_length=1, max_length=MAX_STEPS)

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        work = [key for key in STAGES if getattr(self, key) is not None]
        if not work:
            raise Mistake(f"Say what this job does, with one of: {', '.join(STAGES)}.")
        if len(work) > 1:
            raise Mistake(f"A job does one thing. Move '{work[1]}' to a job that runs 'after' this one.", work[1])
        return self

    @property
    def work(self) -> str:
        """The key that says what it does."""
        return next(key for key in STAGES if getattr(self, key) is not None)

    def expand(self, scope: Scope) -> dict[str, Step]:
        """Its steps in logical order, with all their references checked."""
        if self.on_files:
            scope.connection(self.on_files.source, "folder", "on_files", "from")
        with within(self.work):
            if self.steps is None:
                shorthand: Shorthand = getattr(self, self.work)
                steps = shorthand.expand(scope)
            else:
                steps = {name: self._resolve(name, self.steps, scope) for name in self.steps}
            try:
                return {name: steps[name] for name in logical_order({n: s.needs for n, s in steps.items()})}
            except Cycle as cycle:
                raise Mistake(str(cycle), cycle.names[0], "needs") from None

    @staticmethod
    def _resolve(name: str, steps: dict[str, Step], scope: Scope) -> Step:
        step = steps[name]
        with within(name):
            for need in step.needs:
                if need not in steps:
                    raise Mistake(f"This job has no step named '{need}'. {suggest(need, steps)}", "needs")
            if step.when == "failure" and not step.needs:
                raise Mistake("Say whose failure it waits for, with 'needs'.", "when")
            return step.resolve(scope)
