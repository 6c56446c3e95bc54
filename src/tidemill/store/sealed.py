"""Connections as they are sealed, and what can be done when the key has changed."""

from typing import Any

from tidemill.core.errors import TidemillError
from tidemill.spec.connections import base
from tidemill.spec.variables import fill, missing
from tidemill.store.models import Connection
from tidemill.store.vault import seal, sign, unseal


def contents(connection: base.Connection, variables: dict[str, str]) -> dict[str, Any]:
    return {
        "definition": connection.model_dump(mode="json", exclude_unset=True) | {"kind": connection.kind},
        "secrets": sorted(set(connection.secrets())),
        "variables": variables,
    }


def locked_connections() -> list[str]:
    """Those that the key does not open."""
    return [f"{row.workspace.name}/{row.name}" for row in Connection.objects.order_by("id") if not _opens(row)]


def reseal_plain_connections() -> None:
    """Those that have no secret need not be lost with the key."""
    for row in Connection.objects.all():
        if not _opens(row) and not missing(row.definition, {}):
            opened = contents(base.parse_connection(fill(row.definition, {})), {})
            row.sealed, row.signature = seal(opened), sign(opened)
            row.save(update_fields=["sealed", "signature"])


def _opens(row: Connection) -> bool:
    try:
        unseal(row.sealed)
    except TidemillError:
        return False
    return True
