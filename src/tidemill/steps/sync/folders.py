"""A folder as a destination: a Parquet file for each table, or for each of its days."""

import shutil
from datetime import date
from pathlib import Path, PurePosixPath

import msgspec

from tidemill.connectors.files.folder import Folder
from tidemill.spec.sync import TransferStep
from tidemill.steps.context import Context
from tidemill.steps.sync.destinations import Destination
from tidemill.steps.sync.extracts import open_extract
from tidemill.steps.sync.parquet import parquet_writer
from tidemill.steps.sync.records import Bookmark, Fetched, Loaded
from tidemill.steps.sync.results import typed_batches


def copy(step: TransferStep, file: Path, context: Context) -> Loaded:
    rows = _put(file, f"{_base(step)}.parquet", _folder(step, context))
    return Loaded(rows=rows, replaced="all")


def copy_days(
    step: TransferStep, fetched: Fetched, days: dict[str, Path], stored: Bookmark, context: Context
) -> Loaded:
    """`days` has a file for each day that is left after enriching."""
    folder, base, asked = _folder(step, context), _base(step), fetched.asked
    rows = sum(_put(file, f"{base}/{day}.parquet", folder) for day, file in days.items())
    replaced = set(map(str, fetched.days))
    if fetched.narrowed and asked.first_day and stored.delivered:
        there = {PurePosixPath(entry.name).stem for entry in folder.list(f"{base}/????-??-??.parquet")}
        silent = {day for day in there - replaced if str(asked.first_day) <= day <= str(asked.last_day or date.max)}
        if step.table.allow_empty:
            replaced |= silent
        elif silent:
            context.warn(
                f"{base}: Some days came back without rows, so their files were kept. "
                "To remove such days, set allow_empty: true."
            )
    for day in replaced - days.keys():
        folder.remove(f"{base}/{day}.parquet")
    return Loaded(rows=rows, replaced=fetched.days)


def export(step: TransferStep, destination: Destination, context: Context) -> None:
    """Writes out the table in which a folder's rows are merged or appended."""
    folder = _folder(step, context)
    with destination.transaction() as stored:
        schema, batches = typed_batches(destination.warehouse.read(f"select * from {destination.table.sql}"))
        with folder.write(f"{_base(step)}.parquet") as file, parquet_writer(file, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        destination.save(msgspec.structs.replace(stored, unexported=False))


def _folder(step: TransferStep, context: Context) -> Folder:
    folder: Folder = context.workspace.connect(step.destination or "", "folder")
    return folder


def _base(step: TransferStep) -> str:
    return f"{step.schema_name}/{step.name}"


def _put(file: Path, name: str, folder: Folder) -> int:
    with open_extract(file) as extract, file.open("rb") as source, folder.write(name) as target:
        shutil.copyfileobj(source, target)
        return int(extract.metadata.num_rows)
