"""A workspace's connections, and who uses each."""

from dataclasses import dataclass, field
from typing import Any

from tidemill.spec.connections.base import WAREHOUSE, Use, connection_kinds
from tidemill.store.models import Workspace
from tidemill.store.queries.glances import Glance, glance_at


@dataclass
class ConnectionInfo:
    name: str
    kind: str
    # With a variable in the place of each secret.
    definition: dict[str, Any]
    jobs: list[Glance] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    sends_alerts: bool = False

    @property
    def uses(self) -> list[Use]:
        return list(connection_kinds[self.kind].connectors)

    @property
    def address(self) -> str:
        return str(next((self.definition[key] for key in ("url", "path", "command") if self.definition.get(key)), ""))


def describe_connections(workspace: Workspace) -> dict[str, ConnectionInfo]:
    rows = workspace.connections.order_by("name").values_list("name", "kind", "definition")
    known = {row[0]: ConnectionInfo(*row) for row in rows}
    for job in glance_at(workspace).values():
        for name in known.keys() & job.sketch.outline.connections:
            known[name].jobs.append(job)
    for model, definition in workspace.models.order_by("name").values_list("name", "definition"):
        places = (definition, definition.get("cache"))
        for name in known.keys() & {each.get("connection", WAREHOUSE) for each in places if each is not None}:
            known[name].models.append(model)
    for name in known.keys() & {each["via"] for each in workspace.definition.get("alerts", [])}:
        known[name].sends_alerts = True
    return known
