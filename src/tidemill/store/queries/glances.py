"""All of a workspace's jobs at a glance. Cheap with thousands, since a version is read only once."""

from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from tidemill.core.cron import Schedule
from tidemill.core.outline import Outline
from tidemill.core.states import JobState, Status
from tidemill.store.models import Job, Workspace
from tidemill.store.queries.jobs import triggers_in_words
from tidemill.store.queries.usage import budget_of


@dataclass(frozen=True, slots=True)
class Sketch:
    """What one version of a job says."""

    id: int
    name: str
    title: str
    stage: str
    ad_hoc: bool
    when: str
    schedule: Schedule | None
    after: tuple[str, ...]
    upstream: tuple[str, ...]
    timeout: timedelta
    outline: Outline

    def is_named(self, text: str) -> bool:
        return text.casefold() in f"{self.name}\n{self.title}".casefold()

    def matches(self, text: str) -> bool:
        return self.is_named(text) or any(text.casefold() in name.casefold() for name in self.outline.connections)


class Glance(NamedTuple):
    sketch: Sketch
    state: JobState
    # Of its latest run that started and ended.
    last_status: str | None
    removed: bool

    @property
    def needs_attention(self) -> bool:
        return self.state is JobState.SUSPENDED or self.last_status == Status.FAILED


# By workspace, then by version.
_known: dict[int, dict[int, Sketch]] = {}


def glance_at(workspace: Workspace) -> dict[str, Glance]:
    """The jobs that are defined now, by name, in the order of the project."""
    return defined(all_with_history(workspace))


def defined(jobs: list[Glance]) -> dict[str, Glance]:
    return {job.sketch.name: job for job in jobs if not (job.removed or job.sketch.ad_hoc)}


def all_with_history(workspace: Workspace) -> list[Glance]:
    """With those that have been removed, and those that carry model runs."""
    jobs = workspace.jobs.filter(deleted=False).order_by("position", "id")
    rows = list(jobs.values_list("version", "state", "last_status", "removed"))
    known = _known.get(workspace.id, {})
    if missing := [row[0] for row in rows if row[0] not in known]:
        fresh = (jobs if missing[500:] else jobs.filter(version__in=missing)).select_related("version")
        read = {job.current.id: _sketch(job) for job in fresh}
        if not read.keys() >= set(missing):  # saved again meanwhile
            return all_with_history(workspace)
        known = _known[workspace.id] = {row[0]: read.get(row[0]) or known[row[0]] for row in rows}
    states = {state.value: state for state in JobState}
    if (budget := budget_of(workspace)) and budget.spent:
        states[JobState.ACTIVE] = JobState.HELD
    return [Glance(known[version], states[state], last, removed) for version, state, last, removed in rows]


def _sketch(job: Job) -> Sketch:
    plan = job.current.plan
    return Sketch(
        id=job.id,
        name=job.name,
        title=job.title,
        stage=job.stage,
        ad_hoc=job.ad_hoc,
        when=triggers_in_words(job),
        schedule=plan.schedule,
        after=plan.after,
        upstream=plan.upstream,
        timeout=plan.timeout,
        outline=job.current.outline,
    )
