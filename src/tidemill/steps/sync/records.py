"""What the stages hand to each other, and what a destination remembers between runs."""

import hashlib
from datetime import date, datetime
from typing import Any

import msgspec

from tidemill.spec.sync_tables import SyncTable
from tidemill.steps.sync.cursors import Mark


class Record(msgspec.Struct, kw_only=True):
    def as_output(self) -> dict[str, Any]:
        output: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return output


class Asked(Record):
    """The range of a fetch, which a refetch asks for again."""

    since: Mark | None = None
    until: Mark | None = None
    first_day: date | None = None
    last_day: date | None = None
    whole: bool = False
    # What only the source understands, such as the files that it read.
    source: dict[str, Any] = {}


class Fetched(Record):
    """The output of a fetch."""

    # Unlike a run's id, it is never used twice.
    load: str
    run: int
    kind: str
    asked: Asked
    rows: int
    bytes: int
    seconds: float
    # Relative to the run's folder.
    files: list[str]
    days: list[date]
    # For each destination, the `load` of the bookmark that this fetch started from.
    after: dict[str, str]
    # It holds every row of the source.
    complete: bool
    # The destinations that may already have some of its rows.
    overlaps: list[str]
    # A file with the key of every row of the source, if rows may have been deleted there.
    keys: str | None = None
    unique: bool = False
    narrowed: bool = False
    # The least cursor of its rows, if each has one, and the greatest.
    low: Mark | None = None
    high: Mark | None = None
    # The saved cursor, before any lookback.
    started_at: Mark | None = None
    # For the next bookmark.
    cursor: Mark | None = None
    state: dict[str, Any] | None = None
    choices: dict[str, Any] = {}
    columns: list[str] = []
    left_out: list[str] = []


class Loaded(Record):
    """The output of a transfer."""

    rows: int = 0
    deleted: int = 0
    replaced: str | list[date] | None = None


class Bookmark(Record):
    """Where one source's table stands in one destination. It commits with the rows."""

    # Of the last load, or made up by the last change by hand. Empty if there was neither.
    load: str = ""
    run: int | None = None
    at: datetime | None = None
    loaded: Loaded = msgspec.field(default_factory=Loaded)
    signature: str = ""
    # For by_day, the latest day.
    cursor: Mark | None = None
    state: dict[str, Any] = {}
    choices: dict[str, Any] = {}
    # The columns that were fetched, those left out on purpose, and those loaded after enriching.
    columns: list[str] = []
    left_out: list[str] = []
    delivered: list[str] = []
    # The next load makes the table anew.
    rebuild: bool = False
    # The destination's file is older than the rows kept for it.
    unexported: bool = False

    def suits(self, table: SyncTable) -> bool:
        return self.signature == signature(table)


def signature(table: SyncTable) -> str:
    """A bookmark counts only while this stays the same."""
    if table.mode in ("append", "by_day"):
        # They keep history, which reading everything again could double or lose.
        options = table.model_dump_json(include={"mode", "cursor", "day"})
    else:
        harmless = {"lookback", "deletes", "renamed", "allow_empty", "allow_mass_delete"}
        options = table.model_dump_json(exclude=harmless, exclude_defaults=True)
    return hashlib.sha256(options.encode()).hexdigest()[:16]
