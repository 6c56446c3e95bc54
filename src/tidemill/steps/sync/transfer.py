"""Transfer: commits an extract's rows and its bookmark together, once."""

from collections.abc import Callable

import msgspec

from tidemill.core.errors import TidemillError
from tidemill.core.words import counted
from tidemill.spec.sync import TransferStep
from tidemill.steps.context import Context
from tidemill.steps.order import Result
from tidemill.steps.sync import empty, folders, modes
from tidemill.steps.sync.destinations import Destination
from tidemill.steps.sync.extracts import open_extract
from tidemill.steps.sync.loading import Load
from tidemill.steps.sync.merging import merge
from tidemill.steps.sync.ranges import next_bookmark
from tidemill.steps.sync.records import Bookmark, Fetched, Loaded

MODES: dict[str, Callable[[Load], Loaded]] = {
    "replace": modes.replace,
    "append": modes.append,
    "merge": merge,
    "by_day": modes.by_day,
}


def run(step: TransferStep, context: Context) -> Result:
    return _Transfer(step, context).run()


class _Transfer:
    def __init__(self, step: TransferStep, context: Context) -> None:
        assert step.destination is not None
        self.step, self.context = step, context
        self.destination = Destination(step.destination, step, context.workspace, context.warehouse)
        self.fetched = fetched = msgspec.convert(context.order.inputs[f"{step.name}.fetch"], Fetched)
        enriched = context.order.inputs[f"{step.name}.enrich"]
        self.files = context.files(enriched.get("files", fetched.files))
        self.rows: int = enriched.get("rows", fetched.rows)
        self.days = list(map(str, enriched.get("days", fetched.days)))
        # What to tell people once it is committed.
        self.changes: list[str] = []

    def run(self) -> Result:
        step, context, destination, fetched = self.step, self.context, self.destination, self.fetched
        context.progress(f"Loading {destination.label}")
        with destination.transaction(fetched.after[destination.name], fetched.load) as bookmark:
            if bookmark.load == fetched.load:
                context.log("This extract was loaded before.")
            else:
                bookmark = self._load(bookmark)
        for change in self.changes:
            context.warn(change)
        if bookmark.unexported:
            folders.export(step, destination, context)
        loaded = bookmark.loaded
        detail = f"{step.table.mode} {destination.label} in {destination.name}"
        detail += f" · {loaded.deleted:,} deleted" if loaded.deleted else ""
        context.log(f"Wrote {loaded.rows:,} of {counted(self.rows, 'row')}: {detail}.")
        return Result(rows=loaded.rows, detail=detail, output=loaded.as_output())

    def _load(self, stored: Bookmark) -> Bookmark:
        step, destination, fetched = self.step, self.destination, self.fetched
        bookmark, is_new = next_bookmark(stored, step, fetched, self.context.order.run), False
        if not self.rows:
            self.changes += empty.check(step, destination, fetched, stored)
        if not self.files:
            self.files = empty.stand_in(step, destination, fetched, stored, self.context)
            stored = msgspec.structs.replace(stored, rebuild=False)  # that waits for the source's own columns
        if self.files and destination.has_table:
            is_new = self._into_table(stored, bookmark)
        elif self.files:
            self._into_folder(stored, bookmark)
        loaded = bookmark.loaded
        changed = bool(loaded.rows or loaded.deleted or self.changes or is_new or loaded.replaced == "all")
        if changed and destination.is_database:
            destination.warehouse.publish(destination.table)
        bookmark.unexported = not destination.is_database and destination.has_table and (changed or stored.unexported)
        destination.save(bookmark, alone=is_new)
        return bookmark

    def _into_table(self, stored: Bookmark, bookmark: Bookmark) -> bool:
        """Returns whether the table is new."""
        load = Load(self.step, self.destination, self.fetched, self.files, stored, self.context)
        if not load.stored and stored.signature and not stored.rebuild and not self.fetched.asked.whole:
            raise TidemillError(f"{self.destination.label} was dropped during this run. Run the job again.")
        bookmark.loaded, bookmark.delivered = MODES[self.step.table.mode](load), list(load.incoming.types)
        self.changes += load.layout.changes
        return not load.stored

    def _into_folder(self, stored: Bookmark, bookmark: Bookmark) -> None:
        if self.days or not self.step.table.day:  # or else no file is written, and the folder may not be there yet
            with open_extract(self.files[0]) as extract:
                bookmark.delivered = extract.schema_arrow.names
        if self.step.table.day:
            days = dict(zip(self.days, self.files, strict=False))
            bookmark.loaded = folders.copy_days(self.step, self.fetched, days, stored, self.context)
        else:
            bookmark.loaded = folders.copy(self.step, self.files[0], self.context)
