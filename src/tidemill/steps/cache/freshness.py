"""How recent a model's data is."""

from datetime import UTC, datetime

from tidemill.spec.checks import Freshness
from tidemill.warehouse.arrow import rows
from tidemill.warehouse.protocol import Table, Warehouse, quote


def latest(wanted: Freshness, warehouse: Warehouse, select: str) -> datetime | None:
    """Of the rows that `select` gives, or of the table that `wanted` names."""
    if wanted.table:
        return warehouse.last_written(Table.named(wanted.table))
    newest = f"max({quote(wanted.column or '')})"
    # A bare date stands for the whole of its day.
    day = f"case length(cast({newest} as text)) when 10 then interval '1 day' else interval '0 days' end"
    [(end,)] = rows(warehouse.query(f"with this as ({select}) select cast({newest} as timestamptz) + {day} from this"))
    if isinstance(end, str):  # beyond what Python holds
        return None if end.startswith("-") else datetime.now(UTC)
    return end.astimezone(UTC) if isinstance(end, datetime) else None
