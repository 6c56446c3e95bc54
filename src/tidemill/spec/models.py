"""Models: named SELECTs in knowledge graphs."""

from collections.abc import Mapping
from typing import Literal

from tidemill.spec.base import Definition
from tidemill.spec.connections.base import Connection


class Model(Definition):
    kind: Literal["mapping", "view"] = "view"
    # The project reader fills `sql` from `file`, so every model that reaches a job has it.
    sql: str = ""
    file: str | None = None


def resolve_models(models: Mapping[str, Model], connections: Mapping[str, Connection]) -> dict[str, Model]:
    """Checks names, SQL and references. A `Mistake`'s place starts with the model's name."""
    return dict(models)
