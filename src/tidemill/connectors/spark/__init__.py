"""Spark, through Spark Connect."""

from tidemill.connectors.views import ready
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import BadInput
from tidemill.spec.connections.databases import Spark
from tidemill.warehouse.protocol import Warehouse


def connect(name: str, definition: Spark, workspace: Workspace) -> Warehouse:
    try:
        from tidemill.connectors.spark.warehouse import SparkWarehouse  # noqa: PLC0415
    except ModuleNotFoundError:
        raise BadInput(f"'{name}' needs the Spark client. Install Tidemill with its [spark] extra.") from None
    return ready(SparkWarehouse(name, definition, workspace), name, workspace)
