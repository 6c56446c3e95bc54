"""What stands around every page of a workspace."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, NamedTuple

from django.utils import timezone

from tidemill.actions.actor import Actor
from tidemill.actions.apply import files_trouble
from tidemill.core.budget import Budget
from tidemill.core.clock import next_tick
from tidemill.engine.scheduler import Scheduler
from tidemill.store.models import Workspace
from tidemill.store.queries.alerts import alert_trouble
from tidemill.store.queries.history import MOST_TO_REVIEW, count_to_review
from tidemill.store.queries.usage import budget_of


class Entry(NamedTuple):
    # Its name in urls.py.
    page: str
    label: str
    icon: str
    # A gap stands between groups.
    group: int = 0


NAV = [
    Entry("pipeline", "Pipeline", "workflow"),
    Entry("schedule", "Schedule", "calendar-clock"),
    Entry("runs", "Runs", "activity"),
    Entry("jobs", "Jobs", "layers"),
    Entry("models", "Models", "box", 1),
    Entry("connections", "Connections", "plug", 1),
    Entry("sql", "SQL", "square-terminal", 1),
    Entry("search", "Search", "search", 1),
    Entry("settings", "Settings", "settings", 2),
]


@dataclass
class Frame:
    nav: ClassVar = NAV
    # The user's workspaces, each with its depth in their tree.
    tree: list[tuple[Workspace, int]]
    to_review: int
    budget: Budget | None
    alert_trouble: str | None
    files_trouble: str | None
    scheduler_alive: bool
    next_tick: datetime | None

    @property
    def failed(self) -> str:
        return f"{self.to_review:,}{'+' if self.to_review == MOST_TO_REVIEW else ''}"


def frame_of(actor: Actor, workspace: Workspace, family: list[Workspace]) -> Frame:
    return Frame(
        tree=list(tree_of(actor.workspaces())),
        to_review=count_to_review([each.id for each in family]),
        budget=budget_of(workspace),
        alert_trouble=alert_trouble(workspace),
        files_trouble=files_trouble(actor, workspace),
        scheduler_alive=Scheduler.is_healthy(),
        next_tick=next_tick(timezone.now(), workspace.limits) if workspace.limits.grid else None,
    )


def tree_of(workspaces: list[Workspace]) -> Iterator[tuple[Workspace, int]]:
    ids = {workspace.id for workspace in workspaces}

    def under(parent: int | None, depth: int) -> Iterator[tuple[Workspace, int]]:
        for workspace in workspaces:
            if (workspace.parent_id if workspace.parent_id in ids else None) == parent:
                yield workspace, depth
                yield from under(workspace.id, depth + 1)

    return under(None, 0)
