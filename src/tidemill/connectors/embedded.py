"""The DuckDB warehouse that each workspace has."""

from tidemill.connectors.workspace import Workspace
from tidemill.spec.connections.base import Connection
from tidemill.warehouse.client import DuckDBWarehouse
from tidemill.warehouse.launch import Address
from tidemill.warehouse.protocol import Warehouse


def connect(name: str, definition: Connection, workspace: Workspace) -> Warehouse:
    return DuckDBWarehouse(Address(workspace.home, workspace.id), workspace.timezone)
