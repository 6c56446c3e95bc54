"""How far a sync has read a table. Apart from the sync's code, so that the API can name it without loading Arrow."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any


@dataclass(frozen=True)
class Position:
    table: str
    # None for a sync without a destination.
    destination: str | None
    column: str | None
    cursor: str | None
    run: int | None
    at: datetime | None
    choices: dict[str, Any]
