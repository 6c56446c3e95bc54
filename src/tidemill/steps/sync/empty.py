"""What a result without rows does to a destination."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tidemill.connectors.scratch import scratch_folder
from tidemill.core.errors import TidemillError
from tidemill.spec.sync import SyncStep
from tidemill.steps.context import Context
from tidemill.steps.sync.destinations import Destination
from tidemill.steps.sync.records import Bookmark, Fetched


def _empties(step: SyncStep, fetched: Fetched) -> bool:
    """Whether a result without rows would mean that the table has none."""
    return step.table.mode == "replace" or (fetched.complete and step.table.on_delete != "keep")


def check(step: SyncStep, destination: Destination, fetched: Fetched, stored: Bookmark) -> list[str]:
    """Refuses to empty a table unasked. Returns what to tell people."""
    table, warehouse = step.table, destination.warehouse
    if not _empties(step, fetched) or table.allow_empty or table.allow_mass_delete or stored.rebuild:
        return []
    had_rows = bool(stored.loaded.rows)
    if destination.has_table:
        exists = warehouse.columns(destination.table)
        had_rows = bool(exists and warehouse.query(f"select 1 from {destination.table.sql} limit 1").num_rows)
    if had_rows:
        raise TidemillError(
            f"The result for {step.name} is empty, so {destination.label} keeps its old rows. "
            "If it may be empty, set allow_empty: true on the table."
        )
    return [] if stored.load else [f"{destination.label}: The source has no rows."]


def stand_in(
    step: SyncStep, destination: Destination, fetched: Fetched, stored: Bookmark, context: Context
) -> list[Path]:
    """An empty extract for a source that had no rows and so named no columns, if that bears on stored rows."""
    if not (_empties(step, fetched) or (fetched.narrowed and fetched.asked.first_day)):
        return []
    columns = stored.delivered
    if destination.has_table:
        present = list(destination.warehouse.columns(destination.table) or ())
        columns = present and (columns or present)
    if not columns:
        return []
    path = context.resources.enter_context(scratch_folder(context.workspace.home)) / "empty.parquet"
    pq.write_table(pa.table(dict.fromkeys(columns, pa.nulls(0))), path)
    return [path]
