"""All of a workspace's jobs at a glance, cheaply enough for a page that has thousands."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tidemill.core.graph import reverse
from tidemill.core.states import JobState, Status
from tidemill.store.lookups import fetch
from tidemill.store.models import Workspace
from tidemill.store.queries.jobs import standings
from tidemill.store.queries.sketches import Sketch, sketches_of


class Glance(NamedTuple):
    sketch: Sketch
    state: JobState
    # Of its latest run that started and ended.
    last_status: str | None
    removed: bool

    @property
    def needs_attention(self) -> bool:
        return self.state is JobState.SUSPENDED or self.last_status == Status.FAILED


@dataclass(eq=False)
class Roster:
    """It is shared until a job's definition, state or last status changes, so nothing in it may be changed."""

    # With those that have been removed, and those that carry model runs.
    with_history: list[Glance]

    @cached_property
    def jobs(self) -> dict[str, Glance]:
        """Those that are defined now, by name, in the order of the project."""
        return {job.sketch.name: job for job in self.with_history if not (job.removed or job.sketch.ad_hoc)}

    @cached_property
    def upstream(self) -> dict[str, tuple[str, ...]]:
        return {name: job.sketch.upstream for name, job in self.jobs.items()}

    @cached_property
    def downstream(self) -> dict[str, list[str]]:
        return reverse(self.upstream)

    @cached_property
    def titles(self) -> dict[str, str]:
        return {name: job.sketch.title for name, job in self.jobs.items()}

    @cached_property
    def stages(self) -> Counter[str]:
        return Counter(job.sketch.stage for job in self.jobs.values())

    @cached_property
    def troubled(self) -> list[str]:
        return [name for name, job in self.jobs.items() if job.needs_attention]


# By workspace: what its latest roster was made from, and that roster.
_latest: dict[int, tuple[object, Roster]] = {}
_held: ContextVar[dict[int, Roster]] = ContextVar("rosters")


@contextmanager
def one_glance() -> Iterator[None]:
    """For a page that changes nothing: however many of its parts ask, the jobs are read once."""
    token = _held.set({})
    try:
        yield
    finally:
        _held.reset(token)


def glance_at(workspace: Workspace) -> dict[str, Glance]:
    return roster_of(workspace).jobs


def roster_of(workspace: Workspace) -> Roster:
    held = _held.get({})
    if workspace.id not in held:
        held[workspace.id] = _read(workspace)
    return held[workspace.id]


def _read(workspace: Workspace) -> Roster:
    rows = fetch(
        "SELECT id, version_id, state, last_status, removed FROM store_job "
        "WHERE workspace_id = %s AND NOT deleted ORDER BY position, id",
        [workspace.id],
    )
    states = standings(workspace)
    basis, roster = _latest.get(workspace.id, (None, None))
    if roster is None or basis != (rows, states):
        sketches = sketches_of({row[0]: row[1] for row in rows})
        roster = Roster([Glance(sketches[job], states[state], last, removed) for job, _, state, last, removed in rows])
        _latest[workspace.id] = (rows, states), roster
    return roster
