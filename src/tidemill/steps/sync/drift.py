"""Brings a table's columns in line with what is fetched, without losing a value."""

from dataclasses import dataclass, field

import pyarrow as pa
from pyarrow import types as kinds

from tidemill.connectors.arrow import is_number
from tidemill.core.errors import TidemillError
from tidemill.spec import lineage
from tidemill.spec.sync import SyncStep
from tidemill.steps.context import Context
from tidemill.steps.sync.destinations import Destination
from tidemill.steps.sync.dialects import dialect_of
from tidemill.steps.sync.incoming import Incoming
from tidemill.steps.sync.records import Bookmark
from tidemill.steps.sync.types import JSON, TEXT, widen
from tidemill.warehouse.protocol import quote

# A float holds any number of this many digits.
FLOAT_DIGITS = 15


def rebuild_command(job: str, table: str) -> str:
    return f"`tidemill cursor reset {job} {table} --rebuild`"


@dataclass
class Layout:
    # The columns to write, by their names in the destination, in the order in which they are fetched.
    types: dict[str, pa.DataType]
    added: list[str] = field(default_factory=list)
    retyped: dict[str, str] = field(default_factory=dict)
    # In the destination only.
    absent: list[str] = field(default_factory=list)
    # What to tell people once it is committed.
    changes: list[str] = field(default_factory=list)


class Drift:
    def __init__(
        self, step: SyncStep, destination: Destination, incoming: Incoming, bookmark: Bookmark, context: Context
    ) -> None:
        self._step, self._destination, self._incoming = step, destination, incoming
        self._bookmark, self._context = bookmark, context
        self._warehouse = destination.warehouse
        self._dialect = dialect_of(self._warehouse)
        self._replaces = step.table.mode == "replace"

    def plan(self, stored: dict[str, str]) -> Layout:
        """`stored` is the table's columns now."""
        layout, label = Layout({}), self._destination.label
        names = {name.casefold(): name for name in stored}
        for fetched, kind in self._incoming.types.items():
            if len(fetched.encode()) > self._dialect.longest_name:
                raise TidemillError(f"The name of the column '{fetched}' is too long. Shorten it with 'renamed'.")
            if (name := names.pop(fetched.casefold(), None)) is None:
                layout.types[fetched] = TEXT if kinds.is_null(kind) else kind
                layout.added.append(fetched)
                layout.changes += [f"{label}: The new column '{fetched}' was added."] if stored else []
            else:
                self._reconcile(name, stored[name], kind, layout)
        layout.absent = list(names.values())
        delivered = {name.casefold() for name in self._bookmark.delivered}
        for name in layout.absent:
            if name.casefold() in delivered:
                self._refuse_if_read(name, layout.added)
                fate = "was removed" if self._replaces else "keeps its old values"
                layout.changes.append(f"{label}: The column '{name}' is no longer fetched, and {fate}.")
        return layout

    def _reconcile(self, name: str, stored: str, new: pa.DataType, layout: Layout) -> None:
        dialect, column = self._dialect, quote(name)
        old = dialect.parse(stored)
        wide = self._common_type(name, old, new)
        if wide is None:
            raise TidemillError(
                f"The column '{name}' is {stored} in {self._destination.label} but now arrives as "
                f"{dialect.name(new)}, and no one type holds both exactly. Nothing was loaded. Correct the source, "
                "cast it with 'enrich', or start afresh with "
                f"{rebuild_command(self._context.order.job, self._step.name)}."
            )
        layout.types[name] = wide
        if wide != old:
            empty = self._replaces or (old in (TEXT, JSON) and wide == new)
            layout.retyped[name] = dialect.cast(column, pa.null() if empty else old, wide)
            layout.changes.append(
                f"{self._destination.label}: The column '{name}' changed from {stored} to {dialect.name(wide)}."
            )

    def _common_type(self, name: str, old: pa.DataType | None, new: pa.DataType) -> pa.DataType | None:
        if old is None:
            return new if self._replaces and not kinds.is_null(new) else None
        if old == new or kinds.is_null(new):
            return old
        if self._replaces and (old == TEXT or not self._bookmark.suits(self._step.table)):
            return new
        stored = f"(select {quote(name)} as v from {self._destination.table.sql})"
        if (wide := self._meet(old, new, stored)) is None:
            return None if self._any(f"{quote(name)} is not null", self._fetched(name, new), True) else old
        return wide if self._fits(name, old, new, wide) else new if self._replaces else None

    def _meet(self, old: pa.DataType, new: pa.DataType, stored: str) -> pa.DataType | None:
        """Like `widen`, at any depth, but knowing the stored values: SQL that has them as `v`."""
        if old == new or kinds.is_null(new):
            return old
        # What came without values was made as text.
        if old in (TEXT, JSON) and not self._any("v is not null", stored, False):
            return new
        if old == JSON or (old == TEXT and not kinds.is_nested(new) and new != pa.binary()):
            return old
        if kinds.is_list(old) and kinds.is_list(new):
            item = self._meet(old.value_type, new.value_type, f"(select unnest(v) as v from {stored} as t)")
            return None if item is None else pa.list_(item)
        if kinds.is_struct(old) and kinds.is_struct(new):
            fields = {part.name: part.type for part in old}
            for part in new:
                inner = f"(select t.v.{quote(part.name)} as v from {stored} as t)"
                fields[part.name] = (
                    self._meet(fields[part.name], part.type, inner) if part.name in fields else part.type
                )
            return pa.struct(fields) if all(kind is not None for kind in fields.values()) else None
        return widen(old, new)

    def _fetched(self, name: str, kind: pa.DataType) -> str:
        return f"({self._incoming.select({name: kind})})"

    def _fits(self, name: str, old: pa.DataType, new: pa.DataType, wide: pa.DataType) -> bool:
        """Engines round in silence when they cast."""
        sides = [(new, self._fetched(name, new), True)]
        sides += [] if self._replaces else [(old, self._destination.table.sql, False)]
        for kind, rows, fetched in sides:
            if kind == wide or kinds.is_null(kind):
                continue
            if kinds.is_nested(wide):
                if not _nested_fits(kind, wide):
                    back = self._dialect.cast(self._dialect.cast(quote(name), kind, wide), wide, kind)
                    if self._any(f"{quote(name)} is distinct from {back}", rows, fetched):
                        return False
            elif (limit := _limit(kind, wide)) and self._any(f"abs({quote(name)}) >= {limit}", rows, fetched):
                return False
        return True

    def _any(self, condition: str, rows: str, fetched: bool) -> bool:
        sql = f"select 1 from {rows} as t where {condition} limit 1"
        return bool(self._warehouse.query(sql, data=self._incoming.data if fetched else None).num_rows)

    def _refuse_if_read(self, column: str, added: list[str]) -> None:
        destination = self._destination
        table = lineage.qualified(destination.label, destination.name)
        if readers := lineage.models_reading(table, column, self._context.workspace.models):
            raise TidemillError(
                f"The column '{column}' of {destination.label} is no longer fetched, but {', '.join(sorted(readers))} "
                f"reads it. Nothing was loaded. If it has a new name, add renamed: {{{column}: "
                f"{added[0] if added else 'new_name'}}} to the table. Otherwise take it out of the model."
            )


def _limit(kind: pa.DataType, wide: pa.DataType) -> str | None:
    """From what size a number of this type would lose digits in the wide one."""
    if not is_number(kind):
        return None
    scale = getattr(kind, "scale", 0)
    if kinds.is_floating(wide) and not kinds.is_floating(kind):
        return f"1e{FLOAT_DIGITS - scale}" if scale else str(2**53)
    if kinds.is_decimal(wide) and getattr(kind, "precision", 19) - scale > wide.precision - wide.scale:
        return str(10 ** (wide.precision - wide.scale))
    return None


def _nested_fits(kind: pa.DataType, wide: pa.DataType) -> bool:
    if kinds.is_list(kind) and kinds.is_list(wide):
        return _nested_fits(kind.value_type, wide.value_type)
    if kinds.is_struct(kind) and kinds.is_struct(wide):
        return all(_nested_fits(field.type, wide.field(field.name).type) for field in kind)
    return _limit(kind, wide) is None
