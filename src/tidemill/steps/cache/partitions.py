"""Chooses the partitions that an incremental refresh replaces."""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tidemill.core.errors import BadInput
from tidemill.spec.cache import Refresh
from tidemill.steps.order import WorkOrder
from tidemill.warehouse.base import SqlWarehouse
from tidemill.warehouse.protocol import Spelling, Table

# Text that sorts by time.
ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
MAX_LISTED = 10_000


class Choice(NamedTuple):
    # It runs on the model's engine and on the cache's, which may differ.
    condition: Callable[[Spelling], str]
    # For people.
    words: str


class Partitions:
    def __init__(self, warehouse: SqlWarehouse, table: Table, column: str, kind: str, order: WorkOrder) -> None:
        spelling = warehouse.spelling
        self._warehouse, self._table, self._text, self._order = warehouse, spelling.table(table), spelling.text, order
        self._name, self._column, self._kind = column, spelling.quote(column), kind.lower()
        self._temporal = self._kind.startswith(("date", "timestamp"))

    def asked(self, refresh: Refresh) -> Choice:
        name = self._name
        if refresh.where:
            return Choice(lambda _: f"({refresh.where}\n)", " ".join(refresh.where.split()))
        if refresh.values:
            return self._choice("and", [("in", refresh.values)], f"{name} {', '.join(refresh.values)}")
        bounds = [(">=", [refresh.first])] if refresh.first else []
        if refresh.last and ISO_DAY.fullmatch(refresh.last) and self._kind != "date":  # the whole of that day
            bounds.append(("<", [str(date.fromisoformat(refresh.last) + timedelta(days=1))]))
        elif refresh.last:
            bounds.append(("<=", [refresh.last]))
        ends = (f" {word} {end}" for word, end in (("from", refresh.first), ("to", refresh.last)) if end)
        return self._choice("and", bounds, name + "".join(ends))

    def of_interval(self) -> Choice | None:
        """The days that a backfilled slot covers. None if the partitions are not times."""
        if not (self._temporal or ISO_DAY.match(self._latest(0, "true") or "")):
            return None
        start, end = self._order.interval_start, self._order.interval_end
        days = (self._local(moment).date().isoformat() for moment in (start, max(start, end - timedelta.resolution)))
        return self.asked(Refresh.model_validate(dict(zip(("from", "to"), days, strict=True))))

    def recent(self, lookback: int | timedelta | None, current_at: datetime) -> Choice | None:
        """The latest partition, the lookback before it, and all that are newer. None if that may be all."""
        column, latest = self._column, self._latest(0, "true")
        if latest is None:
            return None
        timed = self._temporal or bool(ISO_DAY.match(latest))
        # A row dated in the future must not hide the days that lead up to it.
        past = f"{column} < '{self._local(current_at).date() + timedelta(days=1)}'" if timed else "true"
        if isinstance(lookback, timedelta):
            if not timed:
                raise BadInput(
                    f"The partition {self._name} holds no dates, so its lookback cannot be a duration. "
                    "Give a number of partitions, as in 'lookback: 3'."
                )
            first = self._before(self._latest(0, past), lookback)
        else:
            first = self._latest(lookback or 0, past)
        if first is None:
            return None
        tests = [(">=", [first]), ("is null", [])]
        if not timed:  # a new country or shop need not sort last
            known = self._warehouse.rows(
                f"select distinct cast({column} as {self._text}) from {self._table} where {column} is not null "
                f"limit {MAX_LISTED + 1}"
            )
            if len(known) <= MAX_LISTED:
                tests.append(("not in", [row[0] for row in known]))
        return self._choice("or", tests, f"{self._name} from {first}")

    def _choice(self, joint: str, tests: list[tuple[str, list[str]]], words: str) -> Choice:
        """Each test of the partition is an operator and its values."""

        def condition(spelling: Spelling) -> str:
            operands = (f"({', '.join(map(spelling.literal, values))})" if values else "" for _, values in tests)
            each = (f"{spelling.quote(self._name)} {test[0]} {to}" for test, to in zip(tests, operands, strict=True))
            return f"({f' {joint} '.join(each)})"

        return Choice(condition, words)

    def _before(self, latest: str | None, lookback: timedelta) -> str | None:
        """Whole days, so that a clock change or a date's missing time can only widen the span."""
        if latest is None or not ISO_DAY.match(latest):
            return None
        try:
            return (datetime.fromisoformat(latest[:19]) - lookback).date().isoformat()
        except ValueError, OverflowError:
            return None

    def _latest(self, back: int, where: str) -> str | None:
        values = f"select distinct {self._column} as value from {self._table} where {where}"
        found = self._warehouse.rows(
            f"select cast(p.value as {self._text}) as latest from ({values}) as p where p.value is not null "
            f"order by p.value desc limit 1 offset {back}"
        )
        return str(found[0][0]) if found else None

    def _local(self, moment: datetime) -> datetime:
        return moment.astimezone(ZoneInfo(self._order.timezone))
