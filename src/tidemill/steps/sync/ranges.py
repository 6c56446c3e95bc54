"""What a fetch asks for, and where the cursor stands afterwards."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec

from tidemill.connectors.source import Cursor
from tidemill.core.errors import TidemillError
from tidemill.spec.sync import SyncStep
from tidemill.spec.sync_tables import SyncTable
from tidemill.steps.order import WorkOrder
from tidemill.steps.sync.cursors import Mark, counted_back, not_after, value_of
from tidemill.steps.sync.days import DAY
from tidemill.steps.sync.records import Asked, Bookmark, Fetched, signature


def discarded_fetch(step: SyncStep, order: WorkOrder) -> Fetched | None:
    """In a refetch, the fetch that it stands in for, if that one succeeded."""
    output = order.arguments.get("refetch", {}).get(f"{step.name}.fetch")
    return msgspec.convert(output, Fetched) if output else None


def is_backfill(order: WorkOrder) -> bool:
    """Or a refetch of one."""
    return order.trigger == "backfill" or bool(order.arguments.get("backfill"))


def furthest_behind(bookmarks: list[Bookmark]) -> Bookmark:
    behind = min(bookmarks, key=lambda b: (bool(b.signature), b.at or datetime.min.replace(tzinfo=UTC)))
    for other in bookmarks:
        if behind.cursor and (not other.cursor or not not_after(behind.cursor.value, other.cursor.value)):
            behind = msgspec.structs.replace(behind, cursor=other.cursor)
    return behind


def ask(step: SyncStep, order: WorkOrder, bookmark: Bookmark, *, needs_all: bool) -> Asked:
    table, saved = step.table, value_of(bookmark.cursor)
    if (discarded := discarded_fetch(step, order)) and bookmark.signature:
        # What came after it belongs to later runs. A merge takes the present state of its rows, however late.
        until = discarded.asked.until or (discarded.high if table.mode == "append" else None)
        last_day = discarded.asked.last_day or max(discarded.days, default=None)
        return msgspec.structs.replace(discarded.asked, until=until, last_day=last_day)
    if is_backfill(order):
        return _interval(table, order, saved)
    whole = table.mode == "replace" or needs_all or not bookmark.signature
    if table.day:
        return _days(table, order, saved if isinstance(saved, date) else None, whole)
    since = None if whole or saved is None else counted_back(saved, table.lookback)
    # With a changed definition, an append still must not read the same files again.
    return Asked(since=Mark.of(since), whole=whole and not (table.mode == "append" and bookmark.state))


def _interval(table: SyncTable, order: WorkOrder, saved: Cursor | None) -> Asked:
    zone = ZoneInfo(order.timezone)
    start = order.interval_start.astimezone(zone)
    end = (order.interval_end.astimezone(UTC) - timedelta(microseconds=1)).astimezone(zone)
    if table.day:
        return Asked(first_day=start.date(), last_day=end.date(), whole=True)
    if not table.cursor:
        return Asked(whole=True)
    if saved is not None and not isinstance(saved, date | str):
        raise TidemillError(
            f"A backfill needs a cursor that is a time, and '{table.cursor}' is a number. "
            "Set it back with `tidemill cursor set`."
        )
    return Asked(since=Mark.of(start), until=Mark.of(end), whole=True)


def _days(table: SyncTable, order: WorkOrder, saved: date | None, whole: bool) -> Asked:
    first, last = saved, None
    if table.days:
        last = order.slot.astimezone(ZoneInfo(order.timezone)).date() - DAY
        # Days that no run fetched are caught up.
        first = min(last - DAY * (table.days - 1), saved + DAY if saved else last)
    start = first and counted_back(first, table.lookback)
    assert start is None or isinstance(start, date)
    return Asked(first_day=start, last_day=last, whole=whole or bool(table.days))


def next_bookmark(stored: Bookmark, step: SyncStep, fetched: Fetched, run: int) -> Bookmark:
    return Bookmark(
        load=fetched.load,
        run=run,
        at=datetime.now(UTC),
        signature=signature(step.table),
        cursor=_advanced(stored, step.table, fetched),
        state=stored.state if fetched.state is None else fetched.state,
        choices=fetched.choices,
        columns=fetched.columns or stored.columns,
        left_out=fetched.left_out if fetched.columns else stored.left_out,
        delivered=stored.delivered,
        rebuild=stored.rebuild and not fetched.files,
    )


def _advanced(stored: Bookmark, table: SyncTable, fetched: Fetched) -> Mark | None:
    """The cursor never moves backwards."""
    saved = stored.cursor if stored.suits(table) else None
    if not fetched.cursor:
        return saved
    return saved if saved and not_after(fetched.cursor.value, saved.value) else fetched.cursor


def describe(table: SyncTable, asked: Asked) -> str:
    ends = (asked.first_day, asked.last_day) if table.day else (value_of(asked.since), value_of(asked.until))
    words = [f"{word} {end}" for word, end in zip(("from", "to"), ends, strict=True) if end is not None]
    return " ".join([table.day or table.cursor or "", *words]) if words else ""
