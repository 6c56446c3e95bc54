"""What a job's definition may refer to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tidemill.core.errors import suggest
from tidemill.spec.base import Mistake
from tidemill.spec.connections.base import Connection, Use

if TYPE_CHECKING:  # not lazy, since a dataclass would load it
    from tidemill.spec.models import Model

PURPOSES: dict[Use, str] = {
    "source": "be synced from",
    "warehouse": "run SQL or hold tables",
    "folder": "hold files",
    "outbox": "send messages",
}


@dataclass(frozen=True)
class Scope:
    job: str
    title: str
    connections: Mapping[str, Connection]
    models: Mapping[str, Model]

    def connection(self, name: str, use: Use | tuple[Use, ...], *place: str | int) -> Connection:
        """The connection of that name, which must serve the use (or one of the uses)."""
        uses = use if isinstance(use, tuple) else (use,)
        able = [key for key, other in self.connections.items() if any(u in other.connectors for u in uses)]
        if name not in self.connections:
            hint = suggest(name, able) if able else ""
            raise Mistake(f"No connection is named '{name}'. Add it under 'connections'. {hint}".strip(), *place)
        if name not in able:
            purpose = " or ".join(PURPOSES[u] for u in uses)
            kind = self.connections[name].kind
            raise Mistake(f"'{name}' is of kind {kind}, which cannot {purpose}. {suggest(name, able)}", *place)
        return self.connections[name]
