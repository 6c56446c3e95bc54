"""Saying that a failure has been seen. The run stays failed, and asks again if a retry fails too."""

from collections.abc import Sequence
from itertools import batched

from django.db import transaction
from django.db.models import F

from tidemill.actions.actor import Actor
from tidemill.core.errors import Conflict
from tidemill.core.states import Status
from tidemill.store.models import Role, Run, Workspace
from tidemill.store.models.history import TO_REVIEW
from tidemill.store.queries.runs import find_run

# Few enough that the scheduler never waits long for the database.
BATCH = 500


def acknowledge_run(actor: Actor, workspace: Workspace, run_id: int) -> Run:
    actor.require(Role.ADMIN, workspace, "acknowledge a failure")
    run = find_run(workspace, run_id)
    if run.status != Status.FAILED:
        raise Conflict(f"Run {run.id} is {run.status}. Only a failed run can be acknowledged.")
    acknowledge_runs(actor, workspace, [run.id])
    return find_run(workspace, run_id)


def acknowledge_runs(actor: Actor, workspace: Workspace, run_ids: Sequence[int]) -> None:
    """Those of them that are the workspace's, and are on its Failed tab."""
    actor.require(Role.ADMIN, workspace, "acknowledge a failure")
    for batch in batched(run_ids, BATCH, strict=False):
        with transaction.atomic():
            runs = workspace.runs.filter(TO_REVIEW, id__in=batch)
            if found := dict(runs.values_list("id", "job__name")):
                runs.update(acknowledged=F("ended"))
                jobs, ids = ", ".join(sorted(set(found.values()))), ", ".join(map(str, found))
                actor.audit(workspace, "acknowledge", jobs, f"runs {ids}")
