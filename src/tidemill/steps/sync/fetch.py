"""Fetch: reads what the destinations lack from the source, into an extract."""

import copy
import time
import uuid
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, date, datetime
from itertools import zip_longest
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from tidemill.connectors.source import Cursor, Days, Fetch, Mirrorable, Source
from tidemill.core.errors import Unreachable
from tidemill.core.words import counted
from tidemill.home import flush
from tidemill.spec.sync import FetchStep
from tidemill.steps.context import Context
from tidemill.steps.order import Extract, Result
from tidemill.steps.sync import mirror, ranges
from tidemill.steps.sync.cursors import Mark, Span, not_after, value_of
from tidemill.steps.sync.days import days_of, within
from tidemill.steps.sync.destinations import NOWHERE, destinations
from tidemill.steps.sync.extracts import table_folder
from tidemill.steps.sync.records import Asked, Fetched
from tidemill.steps.sync.shaping import check_names, find_column, require_column, shaped
from tidemill.steps.sync.writing import ExtractWriter

# Seconds to wait before each new try at a database. Other sources know better where to resume.
PAUSES = (0.5, 1.5, 4)


def run(step: FetchStep, context: Context) -> Result:
    for pause in PAUSES if step.table.is_database else ():
        try:
            return _Fetcher(step, context).run()
        except Unreachable as error:
            context.log(f"{error} Trying again in {pause}s.", "WARN")
            context.progress(f"Waiting for {step.source}")
            time.sleep(pause)
    return _Fetcher(step, context).run()


class _Fetcher:
    def __init__(self, step: FetchStep, context: Context) -> None:
        self.step, self.table, self.context = step, step.table, context
        self.started = time.monotonic()
        self.destinations = destinations(step, context.workspace, context.warehouse)
        self.bookmarks = {destination.name: destination.bookmark() for destination in self.destinations}
        self.bookmark = ranges.furthest_behind(list(self.bookmarks.values()))
        self.discarded = ranges.discarded_fetch(step, context.order)
        self.backfill = ranges.is_backfill(context.order)

    def run(self) -> Result:
        step, context = self.step, self.context
        source: Source = context.workspace.connect(step.source, "source")
        with closing(source):
            mirrors = self.table.on_delete != "keep"
            needs_all = mirrors and not (isinstance(source, Mirrorable) and self.table.cursor and step.to)
            fetch, fetched = self._read(source, ranges.ask(step, context.order, self.bookmark, needs_all=needs_all))
            reason = self._new_columns(fetched)
            if not reason and mirrors and not fetched.complete and not fetched.asked.until:
                assert isinstance(source, Mirrorable)
                folder = table_folder(step, context)
                fetched.keys, reason = mirror.compare(source, fetch, fetched, self.destinations, folder, context)
            if reason:
                context.log(f"Reading all of {step.name} again, because {reason}.")
                fetch, fetched = self._read(source, Asked(whole=True, last_day=fetched.asked.last_day))
        if not step.to:
            self._commit(fetched)
        detail = " · ".join(filter(None, [source.label, fetch.detail, ranges.describe(self.table, fetched.asked)]))
        context.log(
            f"Fetched {counted(fetched.rows, 'row')} ({fetched.bytes:,} bytes) in {fetched.seconds}s: {detail}."
        )
        return Result(
            rows=fetched.rows, detail=detail, output=fetched.as_output(), extracts=list(self._extracts(fetched))
        )

    def _extracts(self, fetched: Fetched) -> Iterator[Extract]:
        for file, day in zip_longest(fetched.files, fetched.days):
            path = self.context.folder / file
            yield Extract(self.step.name, pq.read_metadata(path).num_rows, path.stat().st_size, file, day)

    def _read(self, source: Source, asked: Asked) -> tuple[Fetch[Any], Fetched]:
        context, order = self.context, self.context.order
        folder = table_folder(self.step, context)
        for stale in folder.glob("*.parquet"):
            stale.unlink()
        with ExtractWriter(folder, self.step.name, context.warn) as self.writer:
            self._restart()
            fetch = Fetch(
                self.step.name,
                self.table,
                context,
                order.timezone,
                order.slot,
                whole=asked.whole,
                since=value_of(asked.since),
                until=value_of(asked.until),
                days=Days(asked.first_day, asked.last_day),
                again=asked.source if self.discarded else None,
                restart=self._restart,
                state=copy.deepcopy(self.bookmark.state),
                choices=copy.deepcopy(self.bookmark.choices),
            )
            for batch in shaped(source.fetch(fetch), self.table, fetch.left_out):
                self._take(batch, fetch)
            self._complete_columns(fetch)
            files = self.writer.finish()
        days = [day for day in files if day]
        return fetch, Fetched(
            load=uuid.uuid4().hex,
            run=order.run,
            kind=self.step.source_kind,
            asked=msgspec.structs.replace(asked, source=fetch.asked),
            rows=self.writer.rows,
            bytes=sum(path.stat().st_size for path in files.values()),
            seconds=round(time.monotonic() - self.started, 3),
            files=[path.relative_to(context.folder).as_posix() for path in files.values()],
            days=days,
            after={name: bookmark.load for name, bookmark in self.bookmarks.items()},
            complete=(asked.whole or self.table.is_database) and not (asked.since or asked.until or asked.first_day),
            overlaps=[
                name
                for name, bookmark in self.bookmarks.items()
                if fetch.repeats or self.backfill or not bookmark.signature or bookmark.state != self.bookmark.state
            ],
            unique=fetch.unique,
            narrowed=fetch.narrowed,
            low=None if self.span.nulls else Mark.of(self.span.low),
            high=Mark.of(self.span.high),
            started_at=self.discarded.started_at if self.discarded else self.bookmark.cursor,
            cursor=Mark.of(self._next_cursor(fetch, days)),
            # A backfill keeps only some of the rows that it reads.
            state=None if self.backfill else fetch.state,
            choices=fetch.choices,
            columns=list(self.writer.types),
            left_out=sorted(fetch.left_out),
        )

    def _restart(self) -> None:
        self.writer.restart()
        self.span = Span(self.table.cursor or "")

    def _take(self, batch: pa.RecordBatch, fetch: Fetch[Any]) -> None:
        table, names, days = self.table, batch.schema.names, None
        if table.is_database and not self.writer.types:
            check_names(table, [*names, *fetch.left_out])
        if table.day and batch.num_rows:
            days = days_of(batch[require_column(table.day, "day", table, names)], table.day, fetch.timezone)
            if fetch.narrowed or fetch.days.last:
                wanted = within(days, fetch.days)
                batch, days = batch.filter(wanted), days.filter(wanted)
        if table.cursor:
            column = find_column(table.cursor, table, names)
            self.span.add(pa.nulls(batch.num_rows) if column is None else batch[column])
        self.writer.add(batch, days)
        self.context.progress(rows=self.writer.rows, fraction=fetch.fraction)

    def _complete_columns(self, fetch: Fetch[Any]) -> None:
        if not self.writer.types and not fetch.left_out:
            return
        if fetch.sparse:
            fetch.left_out.update(name for name in self.bookmark.left_out if not self.table.wants(name))
            known = [name for name in self.bookmark.columns if self.table.wants(name)]
            absent = [name for name in known if not find_column(name, self.table, self.writer.types)]
            if absent and not (fetch.whole and self.writer.rows):
                self.writer.add(pa.record_batch(dict.fromkeys(absent, pa.nulls(0))))
        check_names(self.table, [*self.writer.types, *fetch.left_out])

    def _new_columns(self, fetched: Fetched) -> str | None:
        """Old rows get a new column's values from a source that can be read again."""
        asked = fetched.asked
        ordinary = not (self.backfill or self.discarded or self.table.days)
        if self.table.is_database and ordinary and (asked.since or asked.first_day) and self.bookmark.columns:
            for column in fetched.columns:
                if not find_column(column, self.table, self.bookmark.columns):
                    return f"its column '{column}' is new"
        return None

    def _next_cursor(self, fetch: Fetch[Any], days: list[date]) -> Cursor | None:
        saved = value_of(self.bookmark.cursor)
        if self.backfill or (self.discarded and self.discarded.cursor is None):
            return None
        # The cursor was set back since, and this range does not reach it.
        start = value_of(self.discarded.started_at) if self.discarded and self.bookmark.signature else None
        if start is not None and (saved is None or not not_after(start, saved)):
            return None
        if self.table.day:
            today = datetime.now(UTC).astimezone(ZoneInfo(fetch.timezone)).date()
            return fetch.days.last or max((day for day in days if day <= today), default=None)
        cursor = self.span.next_cursor(saved)
        return fetch.settled if cursor and fetch.settled and not_after(fetch.settled, cursor) else cursor

    def _commit(self, fetched: Fetched) -> None:
        """With no destination, the extract is the load, so it must outlast a power cut before the cursor passes it."""
        folder, state = table_folder(self.step, self.context), self.context.workspace.home.state
        for each in (folder, *folder.parents):
            if each.is_relative_to(state):
                flush(each)
        self.context.publish()
        (nowhere,) = self.destinations
        with nowhere.transaction(fetched.after[NOWHERE]) as stored:
            nowhere.save(ranges.next_bookmark(stored, self.step, fetched, self.context.order.run))
