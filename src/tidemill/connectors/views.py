"""Which views and caches a workspace's models call for on a connection."""

from collections.abc import Mapping
from contextlib import ExitStack

from tidemill.connectors.workspace import Workspace
from tidemill.core.graph import logical_order
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.spec.lineage import Catalog, unqualified
from tidemill.spec.models import Model
from tidemill.warehouse.base import SqlWarehouse
from tidemill.warehouse.views import Models, Wanted

# A cached model is a view until its first build, unless that view would unfold into more models than this:
# along a chain, the work of making them grows faster than the square of its length.
MAX_UNFOLDED = 20


def ready(warehouse: SqlWarehouse, name: str, workspace: Workspace) -> SqlWarehouse:
    """Brings a new session on a server in line with the models, or else closes it."""
    with ExitStack() as on_failure:
        on_failure.callback(warehouse.close)
        if name == WAREHOUSE or any(m.cache and m.cache.connection == name for m in workspace.models.values()):
            warehouse.start_records()
        if warehouse.has_records():
            ensure_views(warehouse, name, workspace)
        on_failure.pop_all()
    return warehouse


def ensure_views(warehouse: SqlWarehouse, connection: str, workspace: Workspace) -> None:
    warehouse.views.ensure(workspace.revision, lambda: wanted(workspace.models, connection))


def wanted(models: Mapping[str, Model], connection: str) -> Models:
    catalog = Catalog(models)
    graph = {name: catalog.models_read(name) for name in models}
    found, unfolded = {}, dict[str, int]()
    for name in logical_order(graph):
        model = models[name]
        unfolded[name] = 1 + sum(unfolded[other] for other in graph[name])
        cache = model.cache.table(name) if model.cache and model.cache.connection == connection else None
        # Nothing is made in a source's database unless a cache is put there.
        if connection == model.connection == WAREHOUSE and not (cache and unfolded[name] > MAX_UNFOLDED):
            found[name.lower()] = Wanted(model.sql, reads=list(map(unqualified, model.reads)), cache=cache)
        elif cache:
            found[name.lower()] = Wanted(otherwise="is waiting for its cache. Run the job that builds it.", cache=cache)
        elif connection == WAREHOUSE:
            found[name.lower()] = Wanted(
                otherwise=f"is on the connection {model.connection}. To read it here, cache it in the warehouse."
            )
    return found
