"""Where a month's run time went."""

from datetime import date, timedelta

from tidemill.store.models import Workspace


def used_by_job(workspace: Workspace, month: date) -> dict[str, timedelta]:
    used: dict[str, timedelta] = {}
    for job, seconds in workspace.usage.filter(month=month).values_list("job", "seconds"):
        # Only those that carry model runs have a space in their name.
        name = "Model runs" if " " in job else job
        used[name] = used.get(name, timedelta(0)) + timedelta(seconds=seconds)
    return used
