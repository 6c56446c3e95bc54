"""All of a workspace's jobs at a glance. Cheap with thousands, since a version is read only once."""

from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from tidemill.core.cron import Schedule
from tidemill.core.states import JobState, Status
from tidemill.store.models import Job, Workspace
from tidemill.store.queries.jobs import triggers_in_words
from tidemill.store.queries.usage import budget_of


@dataclass(frozen=True, slots=True)
class Outline:
    """What one version of a job says."""

    id: int
    name: str
    title: str
    stage: str
    when: str
    schedule: Schedule | None
    after: tuple[str, ...]
    upstream: tuple[str, ...]
    timeout: timedelta
    connections: tuple[str, ...]
    reads: frozenset[str]
    writes: tuple[str, ...]

    def matches(self, text: str) -> bool:
        return text.casefold() in "\n".join((self.name, self.title, *self.connections)).casefold()


class Glance(NamedTuple):
    outline: Outline
    state: JobState
    # Of its latest run that started and ended.
    last_status: str | None

    @property
    def needs_attention(self) -> bool:
        return self.state is JobState.SUSPENDED or self.last_status == Status.FAILED


# By workspace, then by version.
_known: dict[int, dict[int, Outline]] = {}


def glance_at(workspace: Workspace) -> dict[str, Glance]:
    """By name, in the order of the project."""
    jobs = workspace.jobs.filter(removed=False).order_by("position", "id")
    rows = list(jobs.values_list("version", "state", "last_status"))
    known = _known.get(workspace.id, {})
    if missing := [version for version, _, _ in rows if version not in known]:
        fresh = jobs.select_related("version")
        read = {
            job.current.id: _outline(job) for job in (fresh if missing[500:] else fresh.filter(version__in=missing))
        }
        if not read.keys() >= set(missing):  # saved again meanwhile
            return glance_at(workspace)
        known = _known[workspace.id] = {version: read.get(version) or known[version] for version, _, _ in rows}
    states = {state.value: state for state in JobState}
    if (budget := budget_of(workspace)) and budget.spent:
        states[JobState.ACTIVE] = JobState.HELD
    return {known[version].name: Glance(known[version], states[state], last) for version, state, last in rows}


def _outline(job: Job) -> Outline:
    plan = job.current.plan
    return Outline(
        id=job.id,
        name=job.name,
        title=job.title,
        stage=job.stage,
        when=triggers_in_words(job),
        schedule=plan.schedule,
        after=plan.after,
        upstream=plan.upstream,
        timeout=plan.timeout,
        connections=tuple(dict.fromkeys(name for step in plan.steps for name in step.connections)),
        reads=frozenset(table for step in plan.steps for table in step.definition.get("reads", ())),
        writes=tuple(dict.fromkeys(table for step in plan.steps for table in step.definition.get("writes", ()))),
    )
