"""All of a workspace's jobs at a glance, cheaply enough for a page that has thousands."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from tidemill.core.states import JobState, Status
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


_held: ContextVar[dict[int, list[Glance]]] = ContextVar("glances")


@contextmanager
def one_glance() -> Iterator[None]:
    """For a page that changes nothing: however many of its parts ask, the jobs are read once."""
    token = _held.set({})
    try:
        yield
    finally:
        _held.reset(token)


def glance_at(workspace: Workspace) -> dict[str, Glance]:
    """The jobs that are defined now, by name, in the order of the project."""
    return defined(all_with_history(workspace))


def defined(jobs: list[Glance]) -> dict[str, Glance]:
    return {job.sketch.name: job for job in jobs if not (job.removed or job.sketch.ad_hoc)}


def all_with_history(workspace: Workspace) -> list[Glance]:
    """With those that have been removed, and those that carry model runs."""
    held = _held.get({})
    if workspace.id not in held:
        held[workspace.id] = _read(workspace)
    return held[workspace.id]


def _read(workspace: Workspace) -> list[Glance]:
    jobs = workspace.jobs.filter(deleted=False).order_by("position", "id")
    rows = list(jobs.values_list("id", "version", "state", "last_status", "removed"))
    sketches, states = sketches_of({row[0]: row[1] for row in rows}), standings(workspace)
    return [Glance(sketches[job], states[state], last, removed) for job, _, state, last, removed in rows]
