"""Looking at the machines that serve a workspace."""

from tidemill.actions.actor import Actor
from tidemill.store.database import is_shared
from tidemill.store.models import Role, Workspace
from tidemill.store.queries.hosts import HostInfo, describe_hosts


def list_hosts(actor: Actor, workspace: Workspace) -> list[HostInfo]:
    """None unless the state is on PostgreSQL."""
    actor.require(Role.ADMIN, workspace, "see the hosts")
    return describe_hosts() if is_shared() else []
