"""What a sync asks of a source, and what the source hands back.

Rows travel as Arrow batches. JSON is `pa.json_()` and a UUID is `pa.uuid()`: `connectors.arrow` makes them
from text. A column of type `pa.null()` has no type yet, and takes the one that it has in the destination.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, NamedTuple, Protocol, runtime_checkable

import pyarrow as pa

from tidemill.spec.sync_tables import SyncTable

Batches = Generator[pa.RecordBatch | pa.Table]
Cursor = datetime | date | int | float | Decimal | str
# Keeps a sum of keys within 64 bits.
MODULUS = 1_000_000_007


class Days(NamedTuple):
    """Both are included, and None leaves that end open. A day is one in the job's timezone."""

    first: date | None = None
    last: date | None = None


class Reporter(Protocol):
    """A step's `Context` is one."""

    def log(self, text: str, level: str = "INFO") -> None: ...

    def warn(self, text: str) -> None: ...

    def progress(self, text: str = "", *, rows: int | None = None, fraction: float | None = None) -> None: ...

    def on_stop(self, stopper: Callable[[], object]) -> AbstractContextManager[None]: ...


class Quiet:
    """Reports to nobody, as in a preview."""

    def log(self, text: str, level: str = "INFO") -> None: ...

    def warn(self, text: str) -> None: ...

    def progress(self, text: str = "", *, rows: int | None = None, fraction: float | None = None) -> None: ...

    def on_stop(self, stopper: Callable[[], object]) -> AbstractContextManager[None]:
        return nullcontext()


@dataclass
class Fetch[T: SyncTable]:
    """One reading of one table. The source reads the first group of fields and may set the second."""

    # The table's key under `tables`.
    name: str
    table: T
    report: Reporter = field(default_factory=Quiet)
    timezone: str = "UTC"
    slot: datetime = field(default_factory=lambda: datetime.now(UTC))
    # Every row is needed, as for `replace`: read also what `state` says was read before.
    whole: bool = True
    # The span of `table.cursor` that is needed, both ends included and the lookback applied.
    # Bringing more does no harm.
    since: Cursor | None = None
    until: Cursor | None = None
    # The days of `table.day` that are needed.
    days: Days = field(default_factory=Days)
    # In a refetch, the `asked` of the discarded run: read that again.
    again: dict[str, Any] | None = None
    # In a preview, the most rows that will be taken.
    limit: int | None = None
    # Throws away the batches yielded so far, for a source that must start over.
    restart: Callable[[], None] = lambda: None

    # The source's own bookmark, such as the files read. It comes as the last load left it, and commits with the rows.
    state: dict[str, Any] = field(default_factory=dict)
    # How the source was read, such as a date format. Kept like `state`, and shown on the step.
    choices: dict[str, Any] = field(default_factory=dict)
    # What a refetch needs to read the same again, besides the span and the days. These three must fit JSON.
    asked: dict[str, Any] = field(default_factory=dict)
    # The source asked for `days` only, so rows of other days are strays and a day without rows is empty.
    narrowed: bool = False
    # Records may leave fields out, as in JSON, so a column that some rows lack has not been dropped.
    sparse: bool = False
    # The source's columns that it did not send because `table.wants` refused them.
    left_out: set[str] = field(default_factory=set)
    # Rows stamped from this instant on may still be uncommitted, so the cursor stops here.
    settled: datetime | None = None
    # The source itself ensures that no two rows share a key.
    unique: bool = False
    # Some rows may have been sent before, as when a file has grown. An append then adds only those that it lacks.
    repeats: bool = False
    # A few words for people: "3 new files".
    detail: str = ""
    # How far it has come, from 0 to 1, if that is known. The step reports it with the rows.
    fraction: float | None = None


class Source(Protocol):
    """The use "source" of a connection.

    It raises `Unreachable` when the other side does not answer, and another `TidemillError` for the rest. Each
    message names the connection, the cause and the next step.
    """

    # The kind as people write it: "PostgreSQL".
    label: str

    def test(self) -> str:
        """Reaches the source, and says in a line what it found."""

    def tables(self) -> list[str]: ...

    def columns(self, name: str, table: Any) -> dict[str, str]:
        """The type of each column, for people. `table` is the source's kind of `SyncTable`."""

    def fetch(self, fetch: Fetch[Any]) -> Batches:
        """The rows, in batches of some MB, oldest first. With no rows, one empty batch if the columns are known.

        Batches may differ in columns and types: the extract gets all the columns, each in the widest of its types
        or else as text. The step applies `columns`, `exclude` and `renamed`, and moves the cursor. A source
        should still skip the columns that `table.wants` refuses, so that no message quotes their values, and name
        them in `left_out`.
        """

    def close(self) -> None: ...


@runtime_checkable
class Mirrorable(Protocol):
    """A source that can say which rows it has, as of the fetch just made, without sending them all."""

    def census(self, fetch: Fetch[Any], summed: Sequence[str]) -> list[int]:
        """The number of rows, then for each of these integer columns the sum of its values modulo `MODULUS`."""

    def keys(self, fetch: Fetch[Any]) -> Batches:
        """The key columns of every row."""
