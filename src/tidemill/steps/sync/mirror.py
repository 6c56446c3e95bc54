"""Finds out whether rows were deleted at the source, by comparing counts before keys."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa

from tidemill.connectors.source import MODULUS, Fetch, Mirrorable
from tidemill.core.words import counted
from tidemill.steps.context import Context
from tidemill.steps.sync.destinations import Destination
from tidemill.steps.sync.dialects import dialect_of
from tidemill.steps.sync.incoming import Incoming
from tidemill.steps.sync.merging import DELETED_AT, same_key
from tidemill.steps.sync.records import Fetched
from tidemill.steps.sync.shaping import find_column, require_column, shaped
from tidemill.steps.sync.types import widen
from tidemill.steps.sync.writing import ExtractWriter
from tidemill.warehouse.protocol import quote


def compare(
    source: Mirrorable, fetch: Fetch[Any], fetched: Fetched, to: list[Destination], folder: Path, context: Context
) -> tuple[str | None, str | None]:
    """The file of all the source's keys if a destination needs it, and why to read every row if it needs that."""
    key = [require_column(name, "key", fetch.table, fetched.columns) for name in fetch.table.key]
    futures = [
        _Future(destination, fetch, key, [context.folder / file for file in fetched.files]) for destination in to
    ]
    if not all(future.comparable for future in futures):
        return None, "its key has changed"
    summed = [name for name in key if all(name in future.integers for future in futures)]
    with ThreadPoolExecutor(1) as thread:  # both sides count at once
        theirs = thread.map(lambda future: future.census(summed), futures)
        census = source.census(fetch, summed)
        differing = [future for future, found in zip(futures, theirs, strict=True) if found != census]
    if not differing:
        return None, None
    context.progress("Comparing keys")
    with ExtractWriter(folder, f"{fetch.name}.keys", context.warn) as writer:
        of_keys = Fetch(fetch.name, fetch.table, whole=False, restart=writer.restart, choices=dict(fetch.choices))
        for batch in shaped(source.keys(of_keys), fetch.table, set()):
            writer.add(batch)
        path = writer.finish()[None]
    # Enriching may leave rows out on purpose.
    if not fetch.table.enrich and (missed := max(future.lacks(path) for future in differing)):
        context.warn(
            f"{fetch.name}: {counted(missed, 'row')} appeared behind the cursor, so the whole "
            "table was read. If changes commit late, set a 'lookback'."
        )
        return None, "some rows were missed"
    return path.relative_to(context.folder).as_posix(), None


class _Future:
    """The keys that a destination will have once the extract is merged."""

    def __init__(self, destination: Destination, fetch: Fetch[Any], key: list[str], files: list[Path]) -> None:
        self._warehouse, self._key = destination.warehouse, key
        self._dialect = dialect_of(self._warehouse)
        self._extract = Incoming(self._dialect, files, columns=key)
        stored = self._warehouse.columns(destination.table) or {}
        names = {name: find_column(name, fetch.table, stored) or "" for name in key}
        types = self._extract.types
        self.comparable = all(
            there and _comparable(self._dialect.parse(stored[there]), types[name]) for name, there in names.items()
        )
        self.integers = [name for name in key if pa.types.is_integer(types[name])]
        live = f" where {quote(DELETED_AT)} is null" if DELETED_AT in stored else ""
        columns = ", ".join(f"{quote(there)} as {quote(name)}" for name, there in names.items())
        self._stored = f"(select {columns} from {destination.table.sql}{live})"
        self._sql = f"""(
            select * from {self._stored} as t union all
            select * from ({self._extract.select()}) as s
            where not exists (select 1 from {self._stored} as t where {same_key(key)}))"""

    def census(self, summed: list[str]) -> list[int]:
        totals = ["count(*)", *(f"sum({quote(name)} % {MODULUS})" for name in summed)]
        columns = ", ".join(f"cast({total} as bigint) as total_{index}" for index, total in enumerate(totals))
        found = self._warehouse.query(f"select {columns} from {self._sql} as t", data=self._extract.data)
        return [column[0].as_py() or 0 for column in found.columns]

    def lacks(self, path: Path) -> int:
        keys = Incoming(self._dialect, [path], name="source_keys")
        sql = f"""select count(*) from ({keys.select()}) as s
            where not exists (select 1 from {self._sql} as t where {same_key(self._key)})"""
        return int(self._warehouse.query(sql, data={**self._extract.data, **keys.data})[0][0].as_py())


def _comparable(stored: pa.DataType | None, fetched: pa.DataType) -> bool:
    return stored is not None and widen(stored, fetched) is not None
