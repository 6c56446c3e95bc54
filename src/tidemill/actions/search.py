"""Searching an index."""

from collections import defaultdict
from collections.abc import Iterable

from tidemill.actions.actor import Actor
from tidemill.core.errors import BadInput, Conflict
from tidemill.store.database import current_home
from tidemill.store.models import Role, Workspace
from tidemill.store.queries.jobs import find_job
lazy from tidemill.steps.index.search import Found, searcher_of
lazy from tidemill.steps.index.shared import generations_of


def search(
    actor: Actor,
    workspace: Workspace,
    name: str,
    text: str,
    filters: Iterable[str] = (),
    limit: int = 20,
    offset: int = 0,
) -> Found:
    """Each filter is `column=value`. Those of one column are alternatives."""
    actor.require(Role.MEMBER, workspace, "search")
    job = find_job(workspace, name)
    if "index" not in job.current.definition:
        raise BadInput(f"{name} is not an index. Search a job that has `index:`.")
    if (generation := generations_of(current_home(), job.id).current()) is None:
        raise Conflict(f"The index {name} has not been built yet. Run the job first.")
    wanted = defaultdict(list)
    for each in filters:
        column, equals, value = each.partition("=")
        if not equals:
            raise BadInput(f"'{each}' is not a filter. Write it as column=value.")
        wanted[column].append(value)
    return searcher_of(generation).search(text, wanted, limit, offset)
