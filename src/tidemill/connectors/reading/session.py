"""One fetch of untyped data: its options, its scratch space and what it remembers for the next."""

import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from tidemill.connectors.reading import records
from tidemill.connectors.reading.choices import Chooser
from tidemill.connectors.reading.spool import Spool
from tidemill.connectors.reading.table import Chunk, Raw, read_table
from tidemill.connectors.source import Batches, Fetch
from tidemill.core.errors import TidemillError
from tidemill.home import Home

MAX_COLUMNS = 10_000
CHUNK_RECORDS = 5000


class Session:
    def __init__(self, fetch: Fetch[Any], home: Home) -> None:
        self.fetch = fetch
        self.table = table = fetch.table
        self.chooser = Chooser(
            log=fetch.report.log,
            warn=fetch.report.warn,
            rules=table.types,
            decimal=table.decimal,
            dates=table.dates,
            nulls=None if table.nulls is None else tuple(table.nulls),
            adding=table.mode != "replace",
            kept_types=dict(fetch.state.get("types", {})),
            kept_ways=dict(fetch.choices.get("columns", {})),
        )
        # Beside the extracts: /tmp is often held in memory.
        self._file = tempfile.TemporaryFile(dir=home.state)  # noqa: SIM115
        self._spool = Spool(self._file)
        self._spellings: dict[str, str] = {}
        self._keys: dict[str, str] = {}

    def close(self) -> None:
        self._file.close()

    def batches(self, chunks: Iterable[Chunk], threads: int = 1) -> Batches:
        report, limit = self.fetch.report, self.fetch.limit

        def progress(rows: int) -> bool:
            report.progress("Reading", rows=rows, fraction=self.fetch.fraction)
            return limit is None or rows < limit

        reader = read_table((partial(self._wanted, c) for c in chunks), self.chooser, self._spool, progress, threads)
        if self.chooser.kept_types:
            self.fetch.state["types"] = self.chooser.kept_types
        if self.chooser.kept_ways:
            self.fetch.choices["columns"] = self.chooser.kept_ways
        yield from reader

    def header(self, cells: list[str]) -> list[str]:
        """A name for each column, spelt as in the first file that had it."""
        names: dict[str, str] = {}
        for position, cell in enumerate(cells, 1):
            name = self._unique(cell, position, names)
            names[name.lower()] = name
        return list(names.values())

    def record_chunks(self, pages: Iterable[list[Any]]) -> Iterator[Chunk]:
        """Gathers JSON records. One that is no object becomes the column `value`."""
        self.fetch.sparse = True
        gathered: list[dict[str, Any]] = []
        for page in pages:
            gathered += page if set(map(type, page)) <= {dict} else map(as_object, page)
            if len(gathered) >= min(CHUNK_RECORDS, self.fetch.limit or CHUNK_RECORDS):
                yield self._record_chunk(gathered)
                gathered = []
        if gathered:
            yield self._record_chunk(gathered)

    def _record_chunk(self, gathered: list[dict[str, Any]]) -> Chunk:
        keys = records.keys_of(gathered)
        for key in keys:
            if key not in self._keys:
                self._keys[key] = self._unique(key, len(self._keys) + 1, self._spellings)
        wanted = [key for key in keys if self._keys[key] not in self.fetch.left_out]
        fresh = [{self._keys[key]: values for key, values in records.columns_of(gathered, wanted).items()}]
        stored = self._spool.keep(records.encoder.encode(fresh[0]))
        return lambda: fresh.pop() if fresh else records.decoder.decode(stored())

    def _unique(self, written: str, position: int, taken: dict[str, str]) -> str:
        if len(taken) >= MAX_COLUMNS:
            raise TidemillError(f"There are over {MAX_COLUMNS:,} columns. Check 'delimiter' or 'records'.")
        visible = "".join(c for c in unicodedata.normalize("NFC", written) if c not in "\ufeff\u200b\0")
        name = base = " ".join(visible.split()) or f"column_{position}"
        count = 1
        while name.lower() in taken:
            name = f"{base}_{(count := count + 1)}"
        name = self._spellings.setdefault(name.lower(), name)
        # A second column of an excluded name is as personal as the first.
        if not self.table.wants(name) or base.casefold() in map(str.casefold, self.table.exclude):
            self.fetch.left_out.add(name)
        return name

    def _wanted(self, chunk: Chunk) -> dict[str, Raw]:
        return {name: raw for name, raw in chunk().items() if name not in self.fetch.left_out}


def as_object(record: Any) -> dict[str, Any]:
    return record if isinstance(record, dict) else {"value": record}


def describe(batches: Batches) -> dict[str, str]:
    """The columns of a source that has to be read to know them."""
    try:
        return next(({field.name: str(field.type) for field in batch.schema} for batch in batches), {})
    finally:
        batches.close()
