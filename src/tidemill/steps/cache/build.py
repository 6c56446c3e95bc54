"""Builds one model's cache. Its rows, its checks and the record of how it was made share one transaction."""

import hashlib
import re
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from tidemill.core.durations import format_duration
from tidemill.core.errors import BadInput, Conflict, suggest
from tidemill.core.words import counted
from tidemill.spec.cache import CacheStep, Refresh
from tidemill.spec.models import READ_ONLY_KINDS, Cache
from tidemill.steps.cache.checks import Checker
from tidemill.steps.cache.partitions import Choice, Partitions
from tidemill.steps.cache.query import Query
from tidemill.steps.context import Context
from tidemill.steps.order import Result
from tidemill.warehouse.base import SqlWarehouse
from tidemill.warehouse.protocol import Data, SqlError, Table
from tidemill.warehouse.records import ANY_TABLE, Build, Record
lazy from tidemill.steps.cache.mappings import fetched

REFRESH_KEYS = ("full", "values", "from", "to", "where")
# Runs that a person asked for always build.
ASKED_FOR = ("manual", "backfill")


def run(step: CacheStep, context: Context) -> Result:
    inputs = " ".join([*step.live, *step.reads])
    if step.cache is None:
        home = session(context, step.connection)
        return home.awaiting_models(inputs, lambda: _check_live(step, home, context))
    target = session(context, step.cache.connection)
    if (
        step.connection != step.cache.connection
        and context.workspace.connection(step.connection).kind in READ_ONLY_KINDS
    ):
        result = Builder(step, step.cache, _fetched(step, context), target, context).run()
    else:
        source = session(context, step.connection)
        try:
            result = source.awaiting_models(inputs, Builder(step, step.cache, source, target, context).run)
        except SqlError as error:
            if error.about_missing_table:
                error.args = (f"{error}\nRun the job that makes this table first, or correct its name.",)
            raise
    context.log(result.skipped or f"{result.detail}: {counted(result.rows or 0, 'row')}.")
    return result


def _fetched(step: CacheStep, context: Context) -> list[Path]:
    return fetched(step, context)


def session(context: Context, connection: str) -> SqlWarehouse:
    warehouse = context.warehouse(connection)
    if not isinstance(warehouse, SqlWarehouse):
        raise BadInput(f"The connection '{connection}' cannot hold models or caches.")
    return warehouse


def _check_live(step: CacheStep, source: SqlWarehouse, context: Context) -> Result:
    query = Query(step, source.spelling)
    with query.traced():
        source.query(query.select("false"))
    if step.checks:
        Checker(step.model, query.sql, source, context).run(step.checks)
    return Result(detail="Checked")


class Builder:
    def __init__(
        self, step: CacheStep, cache: Cache, source: SqlWarehouse | list[Path], target: SqlWarehouse, context: Context
    ) -> None:
        self._step, self._cache, self._context = step, cache, context
        self._source, self._target = source, target
        self._query = Query(step, (target if isinstance(source, list) else source).spelling)
        self._table = Table.named(cache.table(step.model))
        options = (step.connection, self._query.sql, cache.index, cache.partition, context.workspace.timezone)
        self._signature = hashlib.sha256(repr(options).encode()).hexdigest()[:32]
        self._refresh = step.refresh or Refresh()
        asked = {key: value for key, value in context.order.arguments.items() if key in REFRESH_KEYS}
        if asked and cache.partition:
            self._refresh = Refresh.model_validate(asked)
            self._refresh.check(step.model, cache)

    def run(self) -> Result:
        try:
            return self._build()
        except SqlError as error:
            if not re.search(rf'"{re.escape(self._table.name)}" already exists', error.problem, re.IGNORECASE):
                raise
            raise Conflict(
                f"{self._table} exists, and Tidemill did not make it as a cache. Rename the table or the model."
            ) from None

    def _build(self) -> Result:
        name, now = str(self._table), datetime.now(UTC)
        with self._target.transaction(self._table):
            known = self._target.records([name, ANY_TABLE, *self._step.reads])
            record = known.get(name, Record())
            present = ("view" if record.view else "table") if record.owner else None
            versions = {table: known.get(table, Record()).version for table in (*self._step.reads, ANY_TABLE)}
            if not self._target.sees_all_writes:
                versions = self._target.fingerprints([name, *self._steady_inputs] if self._steady_inputs else [])
            last = record.build
            why = self._why_in_full(last, now)
            if last and not why and self._unchanged(last, versions):
                self._check(self._table, "")
                return Result(skipped="Its SQL and its inputs are unchanged since the last build.")
            result = None
            if last and not why and self._cache.partition:
                result, why = self._in_part(last, versions, now)
            if result is None:
                result = self._in_full(present, why)
                last = Build(self._signature, now, now, versions)
            assert last
            if last.inputs and not self._target.sees_all_writes:  # others may change the cache as well
                last.inputs |= self._target.fingerprints([name])
            self._target.publish_cache(self._table, last)
            return result

    def _why_in_full(self, last: Build | None, now: datetime) -> str:
        every = self._cache.full_every
        if last is None:
            return "it is the first"
        if last.signature != self._signature:
            return "its SQL or options changed"
        if self._refresh.full:
            return "it was asked for"
        if every is not None and now - last.full_at >= every and not self._refresh.chooses_partitions:
            return f"one is due every {format_duration(every)}"
        return ""

    def _unchanged(self, last: Build, versions: dict[str, str | None]) -> bool:
        if self._context.order.trigger in ASKED_FOR or self._refresh.chooses_partitions or last.inputs != versions:
            return False
        if not self._target.sees_all_writes:
            return bool(versions) and all(versions.values())
        return self._steady_inputs is not None and all(map(versions.get, self._steady_inputs))

    @cached_property
    def _steady_inputs(self) -> list[str] | None:
        return self._target.unchanging_inputs(self._query.sql) if self._source is self._target else None

    def _in_full(self, present: str | None, why: str) -> Result:
        cache, target = self._cache, self._target
        self._context.progress("Building")
        with ExitStack() as stack:
            with self._query.traced():
                sql, data = self._rows(None)
                how = (self._table, sql, present, self._order, data)
                built, rows = stack.enter_context(
                    target.put_partitioned(*how, cache.partition) if cache.partition else target.put_table(*how)
                )
            if cache.partition:
                self._partition(target.columns(built) or {})
            self._check(built, ", so its last good table stays" if present == "table" else ", so it was not cached")
        return Result(rows=rows, detail=f"Full build, because {why}" if why and cache.partition else "Full build")

    def _in_part(self, last: Build, versions: dict[str, str | None], now: datetime) -> tuple[Result | None, str]:
        """The result, or else why it must be built in full."""
        target, table = self._target, self._table
        columns = target.columns(table)
        if columns is None:
            return None, "its table was dropped"
        partitions = Partitions(target, table, *self._partition(columns), self._context.order)
        choice: Choice | None = None
        if self._refresh.chooses_partitions:
            choice = partitions.asked(self._refresh)
        elif self._context.order.trigger == "backfill":
            choice = partitions.of_interval()
        if choice:
            last.inputs = None
        elif choice := partitions.recent(self._cache.lookback, last.current_at):
            last.inputs, last.current_at = versions, now
        else:
            return None, "the lookback covers all of it"
        self._context.progress(f"Building {choice.words}")
        with self._query.traced():
            sql, data = self._rows(choice)
            put = target.put_partitions(table, sql, choice.condition(target.spelling), self._context.parameters, data)
        if put is None:
            return None, "its columns changed"
        self._check(put[0], ", so its last good table stays")
        return Result(rows=put[1], detail=f"Replaced {choice.words}"), ""

    @property
    def _order(self) -> list[str]:
        return self._cache.index or ([self._cache.partition] if self._cache.partition else [])

    def _rows(self, choice: Choice | None) -> tuple[str, Data | None]:
        """A SELECT that gives the rows on the target, and the data that it needs."""
        spelling = self._target.spelling
        order = f" order by {', '.join(map(spelling.quote, self._order))}" if self._order else ""
        if isinstance(self._source, list):
            where = choice.condition(spelling) if choice else "true"
            return f"select * from tidemill_rows where {where}{order}", {"tidemill_rows": self._source}
        where = choice.condition(self._source.spelling) if choice else "true"
        sql = self._query.select(where) if order or choice else self._query.sql
        if self._source is self._target:
            return sql + order, None
        return f"select * from tidemill_rows{order}", {
            "tidemill_rows": self._source.read(sql, self._context.parameters)
        }

    def _partition(self, columns: dict[str, str]) -> tuple[str, str]:
        wanted = self._cache.partition or ""
        for name, kind in columns.items():
            if name.lower() == wanted.lower():
                return name, kind
        raise BadInput(f"{self._step.model} has no column '{wanted}' to partition by. {suggest(wanted, columns)}")

    def _check(self, table: Table, consequence: str) -> None:
        if checks := self._step.checks:
            select = f"select * from {self._target.spelling.table(table)}"
            Checker(self._step.model, select, self._target, self._context).run(checks, consequence)
