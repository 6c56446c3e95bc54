"""Transfer: commits an extract's rows and its bookmark together, once."""

import shutil
from collections.abc import Callable
from datetime import date
from pathlib import Path

import msgspec

from tidemill.connectors.files.folder import Folder
from tidemill.core.errors import TidemillError
from tidemill.core.words import counted
from tidemill.spec.sync import SyncStep, TransferStep
from tidemill.steps.context import Context
from tidemill.steps.order import Result
from tidemill.steps.sync import modes
from tidemill.steps.sync.destinations import Destination
from tidemill.steps.sync.extracts import open_extract
from tidemill.steps.sync.loading import Load
from tidemill.steps.sync.merging import merge
from tidemill.steps.sync.parquet import parquet_writer
from tidemill.steps.sync.ranges import next_bookmark
from tidemill.steps.sync.records import Bookmark, Fetched, Loaded
from tidemill.steps.sync.results import typed_batches

MODES: dict[str, Callable[[Load], Loaded]] = {
    "replace": modes.replace,
    "append": modes.append,
    "merge": merge,
    "by_day": modes.by_day,
}


def run(step: TransferStep, context: Context) -> Result:
    assert step.destination is not None
    destination = Destination(step.destination, step, context.workspace, context.warehouse)
    fetched = msgspec.convert(context.order.inputs[f"{step.name}.fetch"], Fetched)
    enriched = context.order.inputs[f"{step.name}.enrich"]
    files = context.files(enriched.get("files", fetched.files))
    rows: int = enriched.get("rows", fetched.rows)
    changes: list[str] = []
    context.progress(f"Loading {destination.label}")
    with destination.transaction(fetched.after[destination.name], fetched.load) as stored:
        if stored.load == fetched.load:
            context.log("This extract was loaded before.")
            bookmark = stored
        else:
            bookmark = next_bookmark(stored, step, fetched, context.order.run)
            if not rows:
                changes = _check_empty(step, destination, fetched, stored)
            if not files:
                bookmark.loaded = _without_columns(step, destination, fetched)
            elif destination.has_table:
                load = Load(step, destination, fetched, files, stored, context)
                if not load.stored and stored.signature and not stored.rebuild and not fetched.asked.whole:
                    raise TidemillError(f"{destination.label} was dropped during this run. Run the job again.")
                bookmark.loaded, bookmark.delivered = MODES[step.table.mode](load), list(load.incoming.types)
                changes += load.layout.changes
            else:
                bookmark.loaded = _copy(step, fetched, enriched.get("days", fetched.days), files, context)
            is_new = bool(files) and destination.has_table and not load.stored
            loaded = bookmark.loaded
            changed = bool(loaded.rows or loaded.deleted or changes or is_new or loaded.replaced == "all")
            if changed and destination.is_database:
                destination.warehouse.publish(destination.table)
            bookmark.unexported = (
                not destination.is_database and destination.has_table and (changed or stored.unexported)
            )
            destination.save(bookmark, alone=is_new)
    for change in changes:
        context.warn(change)
    if bookmark.unexported:
        _export(step, destination, context)
    loaded = bookmark.loaded
    detail = f"{step.table.mode} {destination.label} in {destination.name}"
    detail += f" · {loaded.deleted:,} deleted" if loaded.deleted else ""
    context.log(f"Wrote {loaded.rows:,} of {counted(rows, 'row')}: {detail}.")
    return Result(rows=loaded.rows, detail=detail, output=loaded.as_output())


def _empties(step: SyncStep, fetched: Fetched) -> bool:
    """Whether a result without rows would mean that the table has none."""
    return step.table.mode == "replace" or (fetched.complete and step.table.on_delete != "keep")


def _check_empty(step: SyncStep, destination: Destination, fetched: Fetched, stored: Bookmark) -> list[str]:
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


def _without_columns(step: SyncStep, destination: Destination, fetched: Fetched) -> Loaded:
    """The source had nothing new, or had no rows and so could not name its columns."""
    if _empties(step, fetched) and destination.has_table and destination.warehouse.columns(destination.table):
        return Loaded(deleted=destination.warehouse.execute(f"delete from {destination.table.sql}"), replaced="all")
    return Loaded()


def _copy(step: TransferStep, fetched: Fetched, days: list[date], files: list[Path], context: Context) -> Loaded:
    folder: Folder = context.workspace.connect(step.destination or "", "folder")
    base = f"{step.schema_name}/{step.name}"
    names = [f"{base}/{day}.parquet" for day in days] if step.table.day else [f"{base}.parquet"]
    rows = 0
    for name, path in zip(names, files, strict=False):
        with open_extract(path) as extract, path.open("rb") as source, folder.write(name) as target:
            rows += extract.metadata.num_rows
            shutil.copyfileobj(source, target)
    # Enriching left no row of these days.
    for day in set(map(str, fetched.days)) - set(map(str, days)):
        folder.remove(f"{base}/{day}.parquet")
    return Loaded(rows=rows, replaced=fetched.days if step.table.day else "all")


def _export(step: TransferStep, destination: Destination, context: Context) -> None:
    folder: Folder = context.workspace.connect(destination.name, "folder")
    with destination.transaction() as stored:
        schema, batches = typed_batches(destination.warehouse.read(f"select * from {destination.table.sql}"))
        with folder.write(f"{step.schema_name}/{step.name}.parquet") as file, parquet_writer(file, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        destination.save(msgspec.structs.replace(stored, unexported=False))
