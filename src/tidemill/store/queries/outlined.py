"""What jobs and runs alike show of their version's `Outline`."""

from dataclasses import dataclass, fields
from typing import Any

from tidemill.core.outline import JobType, Outline


@dataclass
class Outlined:
    """As the first of two bases, its fields come last, so that JSON starts with the name or the id."""

    type: JobType
    graphs: list[str]
    connections: list[str]
    models: list[str]
    reads: list[str]
    writes: list[str]
    sql: str


_NAMES = [field.name for field in fields(Outlined)]


def outlined(outline: Outline) -> dict[str, Any]:
    return {name: getattr(outline, name) for name in _NAMES}
