"""Where a table goes, and the bookmark that is kept there.

A database keeps its own bookmarks, in the transaction of its rows. Those of a folder, and of a sync without a
destination, are in the warehouse.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import msgspec

from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import Conflict
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.spec.sync import SyncStep
from tidemill.steps.sync.records import Bookmark
from tidemill.warehouse.protocol import SqlError, Table, Warehouse

BOOKMARKS = Table("_tidemill", "bookmarks")
NOWHERE = ""


class Destination:
    def __init__(self, name: str, step: SyncStep, workspace: Workspace, session: Callable[[str], Warehouse]) -> None:
        self.name = name
        self._step = step
        self._session = session
        self.is_database = name != NOWHERE and "warehouse" in workspace.connection(name).connectors
        self.label = f"{step.schema_name}.{step.name}"
        target = self.label.lower() if self.is_database else f"{name}:{self.label.lower()}"
        self._row = {"target": target, "source": step.source}
        # A file cannot be merged into, so its rows are kept in the warehouse and written out from there.
        self.has_table = self.is_database or (name != NOWHERE and step.table.mode in ("merge", "append"))
        stand_in = Table(BOOKMARKS.schema, f"file_{hashlib.sha256(target.encode()).hexdigest()[:16]}")
        self.table = Table(step.schema_name, step.name) if self.is_database else stand_in

    @cached_property
    def warehouse(self) -> Warehouse:
        return self._session(self.name if self.is_database else WAREHOUSE)

    def stored(self) -> Bookmark:
        try:
            return self._read()
        except SqlError:
            with self.warehouse.transaction(BOOKMARKS):
                if self.warehouse.columns(BOOKMARKS) is None:
                    self.warehouse.execute(f"create table {BOOKMARKS.sql} (target text, source text, bookmark text)")
            return self._read()

    def bookmark(self) -> Bookmark:
        """The stored bookmark, less what no longer holds because the table is gone or its definition changed."""
        stored = self.stored()
        if stored.rebuild or (stored.load and self.has_table and self.warehouse.columns(self.table) is None):
            return Bookmark(load=stored.load)
        if not stored.suits(self._step.table):
            return msgspec.structs.replace(stored, cursor=None, signature="")
        return stored

    @contextmanager
    def transaction(self, *accepted: str) -> Iterator[Bookmark]:
        """Yields the stored bookmark. If loads are named, it must be that of one of them."""
        with self.warehouse.transaction(self.table):
            stored = self._read()
            if accepted and stored.load not in accepted:
                since = f"Run {stored.run} has loaded newer rows" if stored.run else "The cursor was changed by hand"
                raise Conflict(
                    f"{since} for {self.label} since this extract was fetched, so it is not loaded. "
                    "Refetch this run, or run the job again."
                )
            yield stored

    def save(self, bookmark: Bookmark, *, alone: bool = False) -> None:
        """`alone` says that the table is new, so what other sources had loaded is gone."""
        row = self._row | {"bookmark": msgspec.json.encode(bookmark).decode()}
        if alone:
            self.warehouse.execute(f"delete from {BOOKMARKS.sql} where target = $target", row)
        update = f"update {BOOKMARKS.sql} set bookmark = $bookmark where target = $target and source = $source"
        if not self.warehouse.execute(update, row):
            self.warehouse.execute(f"insert into {BOOKMARKS.sql} values ($target, $source, $bookmark)", row)

    def _read(self) -> Bookmark:
        sql = f"select bookmark from {BOOKMARKS.sql} where target = $target and source = $source"
        found = self.warehouse.query(sql, self._row)["bookmark"].to_pylist()
        return msgspec.json.decode(found[0], type=Bookmark) if found else Bookmark()


def destinations(step: SyncStep, workspace: Workspace, session: Callable[[str], Warehouse]) -> list[Destination]:
    return [Destination(name, step, workspace, session) for name in step.to or [NOWHERE]]
