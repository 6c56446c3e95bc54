"""A workspace's monthly budget of run time."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

from tidemill.core.clock import month_of
from tidemill.core.durations import format_duration
from tidemill.core.records import Changes, Notice, Run, Workspace

WARNING_SHARE = 0.8


@dataclass(frozen=True)
class Budget:
    month: date
    used: timedelta
    limit: timedelta

    @property
    def share(self) -> float:
        return self.used / self.limit

    @property
    def spent(self) -> bool:
        return self.used >= self.limit

    @property
    def warning(self) -> str | None:
        name = f"its monthly budget of {format_duration(self.limit)} of run time"
        if self.spent:
            return f"The workspace has used {name}. Its jobs are held until the month turns or the budget is raised."
        return f"The workspace has used {int(self.share * 100)}% of {name}." if self.share >= WARNING_SHARE else None


def turn_month(workspace: Workspace, now: datetime) -> None:
    if (month := month_of(now, workspace.limits.timezone)) > workspace.month:
        workspace.month, workspace.used = month, timedelta(0)


def charge(run: Run, now: datetime, changes: Changes) -> None:
    """Only time in which a step held a worker counts."""
    workspace, used, run.used = run.job.workspace, run.used, timedelta(0)
    if not used:
        return
    turn_month(workspace, now)
    workspace.used += used
    changes.charges.append((run.job, workspace.month, used))
    if limit := workspace.limits.budget:
        before, after = (Budget(workspace.month, total, limit) for total in (workspace.used - used, workspace.used))
        if after.warning and (after.spent != before.spent or not before.warning):
            run.warnings.append(after.warning)
            changes.notices.append(Notice("budget_spent" if after.spent else "budget_warning", run, after.warning))
