"""How recent a model's data is."""

from datetime import UTC, datetime

from tidemill.spec.checks import Freshness
from tidemill.warehouse.arrow import rows
from tidemill.warehouse.protocol import Table, Warehouse


def latest(wanted: Freshness, warehouse: Warehouse, select: str) -> datetime | None:
    """Of the rows that `select` gives, or of the table that `wanted` names."""
    if wanted.table:
        return warehouse.last_written(Table.named(wanted.table))
    spelling = warehouse.spelling
    newest = f"max({spelling.quote(wanted.column or '')})"
    # A bare date stands for the whole of its day.
    day = f"case length(cast({newest} as {spelling.text})) when 10 then interval '1 day' else interval '0 days' end"
    sql = f"with this as ({select}) select cast({newest} as {spelling.instant}) + {day} from this"
    [(end,)] = rows(warehouse.query(sql))
    if isinstance(end, str):  # beyond what Python holds
        return None if end.startswith("-") else datetime.now(UTC)
    return end.astimezone(UTC) if isinstance(end, datetime) else None
