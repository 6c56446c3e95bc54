"""The DuckDB warehouse that each workspace has."""

from contextlib import ExitStack

from tidemill.connectors.views import ensure_views
from tidemill.connectors.workspace import Workspace
from tidemill.spec.connections.base import WAREHOUSE, Connection
from tidemill.warehouse.client import DuckDBWarehouse
from tidemill.warehouse.launch import Address
from tidemill.warehouse.protocol import Warehouse


def connect(name: str, definition: Connection, workspace: Workspace) -> Warehouse:
    warehouse = DuckDBWarehouse(Address(workspace.home, workspace.id), workspace.timezone)
    with ExitStack() as on_failure:
        on_failure.callback(warehouse.close)
        ensure_views(warehouse, WAREHOUSE, workspace)
        on_failure.pop_all()
    return warehouse
