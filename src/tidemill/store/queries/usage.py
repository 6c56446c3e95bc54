"""Run time against a workspace's budget."""

from datetime import date, timedelta

from django.db.models import Sum
from django.utils import timezone

from tidemill.core.budget import Budget
from tidemill.core.clock import month_of
from tidemill.store.models import Usage, Workspace


def used_in(workspace: int, month: date) -> timedelta:
    total = Usage.objects.filter(workspace=workspace, month=month).aggregate(total=Sum("seconds"))["total"]
    return timedelta(seconds=total or 0)


def budget_of(workspace: Workspace) -> Budget | None:
    if workspace.limits.budget is None:
        return None
    month = month_of(timezone.now(), workspace.limits.timezone)
    return Budget(month, used_in(workspace.id, month), workspace.limits.budget)


def used_by_job(workspace: Workspace, month: date) -> dict[str, timedelta]:
    used: dict[str, timedelta] = {}
    for job, seconds in workspace.usage.filter(month=month).values_list("job", "seconds"):
        # Only those that carry model runs have a space in their name.
        name = "Model runs" if " " in job else job
        used[name] = used.get(name, timedelta(0)) + timedelta(seconds=seconds)
    return used
