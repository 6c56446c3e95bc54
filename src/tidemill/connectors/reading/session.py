"""One fetch of untyped data: its options, its scratch space and what it remembers for the next."""

import re
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any

import msgspec
import pyarrow as pa

from tidemill.connectors.reading import records
from tidemill.connectors.reading.choices import Chooser
from tidemill.connectors.reading.parsing import Parsed, Parser, Trial
from tidemill.connectors.reading.spool import Spool
from tidemill.connectors.reading.table import Chunk, Raw, in_order, read_table
from tidemill.connectors.source import Batches, Fetch
from tidemill.core.errors import TidemillError
from tidemill.home import Home

WORDS = {"string": "text", "int64": "bigint", "bool": "boolean", "date32": "date", "time64": "time"}

MAX_COLUMNS = 10_000
CHUNK_BYTES = 2 << 20
_OBJECT = re.compile(b"{").match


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
        self._parser = Parser()
        self._spellings: dict[str, str] = {}
        self._keys: dict[str, str] = {}
        self._rows = 0

    def close(self) -> None:
        self._file.close()

    def batches(self, chunks: Iterable[Chunk], *, steady: bool) -> Batches:
        """`steady` says that the first rows seldom differ in type from the rest."""
        limit = self.fetch.limit

        def progress(rows: int) -> bool:
            self._report(rows)
            return limit is None or rows < limit

        restart = self.fetch.restart if steady and limit is None else None
        wanted = (partial(self._wanted, chunk) for chunk in chunks)
        yield from read_table(wanted, self.chooser, self._spool, progress, restart)
        if self.chooser.kept_types:
            self.fetch.state["types"] = self.chooser.kept_types
        if self.chooser.kept_ways:
            self.fetch.choices["columns"] = self.chooser.kept_ways

    def header(self, cells: list[str]) -> list[str]:
        """A name for each column, spelt as in the first file that had it."""
        names: dict[str, str] = {}
        for position, cell in enumerate(cells, 1):
            name = self._unique(cell, position, names)
            names[name.lower()] = name
        return list(names.values())

    def record_batches(self, pages: Iterable[list[Any]]) -> Batches:
        """From pages of JSON records, which are decoded or `msgspec.Raw`."""
        self.fetch.sparse = True
        # A preview should not ask for further pages just to keep threads busy.
        each = in_order if self.fetch.limit is None else map
        try:
            trials = each(self._parser.try_out, self._gathered(pages))
            yield from self.batches(map(self._record_chunk, trials), steady=False)
        except RecursionError:
            problem = f"Its values are nested over {records.MAX_DEPTH} levels deep. Check the brackets."
            raise TidemillError(problem) from None

    def _gathered(self, pages: Iterable[list[Any]]) -> Iterator[bytes]:
        gathered: list[bytes] = []
        count = size = 0
        for page in filter(None, pages):
            ready = isinstance(page[0], msgspec.Raw) and all(map(_OBJECT, page))
            gathered.append(records.encoder.encode_lines(page if ready else list(map(records.as_object, page))))
            count, size = count + len(page), size + len(gathered[-1])
            self._report(self._rows + len(page))  # a slow source takes long to fill a chunk
            if size >= CHUNK_BYTES or count >= (self.fetch.limit or CHUNK_BYTES):
                yield b"".join(gathered)
                gathered, count, size = [], 0, 0
        if gathered:
            yield b"".join(gathered)

    def _report(self, rows: int) -> None:
        self._rows = max(self._rows, rows)
        self.fetch.report.progress("Reading", rows=self._rows, fraction=self.fetch.fraction)

    def _record_chunk(self, trial: Trial) -> Chunk:
        stored = self._spool.keep(trial.lines)
        decoded = cache(partial(_decode, trial.lines))

        def column(key: str) -> list[Any]:
            return records.columns_of(decoded(), [key])[key]

        batch = self._parser.settle(trial, decoded)
        keys = records.keys_of(decoded()) if batch is None else batch.schema.names
        for key in keys:
            if key not in self._keys:
                self._keys[key] = self._unique(key, len(self._keys) + 1, self._spellings)
        first: list[dict[str, Raw]] = [
            {
                self._keys[key]: column(key) if batch is None else Parsed(batch[key], partial(column, key))
                for key in keys
            }
        ]

        def chunk() -> dict[str, Raw]:
            if first:
                return first.pop()
            return {self._keys[key]: values for key, values in records.columns_of(_decode(stored()), keys).items()}

        return chunk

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


def _decode(lines: bytes) -> list[dict[str, Any]]:
    try:
        return records.decoder.decode_lines(lines)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise TidemillError(f"A record is not valid JSON in UTF-8 ({error}). Correct it at the source.") from None


def describe(batches: Batches) -> dict[str, str]:
    """The columns of a source that has to be read to know them."""
    try:
        return next(({field.name: _in_words(field.type) for field in batch.schema} for batch in batches), {})
    finally:
        batches.close()


def _in_words(kind: pa.DataType) -> str:
    name = re.split(r"[\[<]", str(kind))[0]
    if name == "timestamp" and kind.tz:
        return "timestamptz"
    return (
        kind.extension_name.removeprefix("arrow.")
        if name == "extension"
        else WORDS.get(name, name.replace("decimal128", "decimal"))
    )
