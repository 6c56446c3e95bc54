"""A workspace with its secrets unsealed, for steps and for doors that reach its warehouse."""

from tidemill.connectors.workspace import Workspace as Runtime
from tidemill.store.database import current_home
from tidemill.store.marking import state_id
from tidemill.store.models import Workspace
from tidemill.store.vault import unseal

_newest: dict[int, Runtime] = {}


def runtime_at(workspace: int, revision: int) -> Runtime:
    known = _newest.get(workspace)
    return known if known and known.revision == revision else runtime_of(Workspace.objects.get(id=workspace))


def runtime_of(workspace: Workspace) -> Runtime:
    known, project = _newest.get(workspace.id), str(current_home().project)
    if known and (known.revision, known.project) == (workspace.revision, project):
        return known
    connections = {name: unseal(sealed) for name, sealed in workspace.connections.values_list("name", "sealed")}
    _newest[workspace.id] = runtime = Runtime(
        id=workspace.id,
        name=workspace.name,
        revision=workspace.revision,
        timezone=workspace.limits.timezone,
        project=project,
        identity=f"{state_id()} {workspace.id}",
        connection_data={name: opened["definition"] for name, opened in connections.items()},
        model_data=dict(workspace.models.order_by("id").values_list("name", "resolved")),
        guarded=list(workspace.connections.filter(guarded=True).values_list("name", flat=True)),
        secrets=[secret for opened in connections.values() for secret in opened["secrets"]],
    )
    return runtime
