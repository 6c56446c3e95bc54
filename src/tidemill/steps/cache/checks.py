"""Runs a model's checks on its new rows."""

from collections.abc import Iterator
from datetime import UTC, datetime

from tidemill.core.durations import format_duration, format_elapsed
from tidemill.core.errors import TidemillError
from tidemill.spec.checks import Checks, Freshness, RowCount, Rules
from tidemill.steps.cache.freshness import latest
from tidemill.steps.context import Context
from tidemill.warehouse.arrow import rows
from tidemill.warehouse.base import SqlWarehouse
from tidemill.warehouse.protocol import SqlError, Table

SAMPLE_ROWS, SAMPLE_COLUMNS, SAMPLE_WIDTH = 5, 12, 60


class CheckFailed(TidemillError):
    pass


class Checker:
    def __init__(self, model: str, select: str, warehouse: SqlWarehouse, context: Context) -> None:
        self._model, self._select, self._warehouse, self._context = model, select, warehouse, context
        # On one line if it can be, so that the lines of a user's check keep their numbers.
        self._this = f"with this {warehouse.spelling.inline} ({select})"

    def run(self, checks: Checks, consequence: str = "") -> None:
        self._context.progress("Checking")
        failures = list(self._failures(checks))
        for warning in self._failures(checks.warn) if checks.warn else ():
            self._context.warn(f"{self._model}: {warning}")
        if failures:
            count = "a check" if len(failures) == 1 else f"{len(failures)} checks"
            raise CheckFailed(f"{self._model} failed {count}{consequence}: " + "\n".join(failures))
        self._context.log("The checks passed.")

    def _failures(self, rules: Rules) -> Iterator[str]:
        for title, words, sql in self._queries(rules):
            try:
                count = self._warehouse.query(
                    f"{self._this} select count(*) from ({sql}\n) as wrong", self._context.parameters
                )[0][0].as_py()
            except SqlError as error:
                line = error.line and error.line - self._this.count("\n") if title in rules.sql else None
                raise SqlError(error.problem, line if line and line > 0 else None, sql, f"the check {title}") from None
            if count:
                yield f"{title}: {count:,} {words.format(s='' if count == 1 else 's')}.\n{self._sample(sql)}"
        if rules.row_count:
            yield from self._row_count(rules.row_count)
        if rules.freshness:
            yield from self._freshness(rules.freshness)

    def _queries(self, rules: Rules) -> Iterator[tuple[str, str, str]]:
        """For each check: its title, what it counts, and a SELECT of what is wrong."""
        spelling = self._warehouse.spelling
        quote, literal = spelling.quote, spelling.literal
        for column in rules.not_null:
            yield f"not_null({column})", "row{s} without a value", f"select * from this where {quote(column)} is null"
        for key in rules.unique:
            columns, given = ", ".join(map(quote, key)), " or ".join(f"{quote(c)} is not null" for c in key)
            yield (
                f"unique({', '.join(key)})",
                "repeated value{s}",
                f"select {columns}, count(*) as times from this where {given} group by {columns} having count(*) > 1",
            )
        for column, accepted in rules.accepted_values.items():
            yield (
                f"accepted_values({column})",
                "row{s} with another value",
                f"select * from this where {quote(column)} not in ({', '.join(map(literal, accepted))})",
            )
        for column, target in rules.references.items():
            table, _, theirs = target.rpartition(".")
            parent = "this" if table.lower() == self._model.lower() else spelling.table(Table.named(table.lower()))
            yield (
                f"references({column})",
                f"row{{s}} with no match in {target.replace('{', '').replace('}', '')}",
                f"select * from this as child where child.{quote(column)} is not null and not exists "
                f"(select 1 from {parent} as parent where parent.{quote(theirs)} = child.{quote(column)})",
            )
        for title, sql in rules.sql.items():
            yield title, "row{s}", sql

    def _sample(self, sql: str) -> str:
        found = self._warehouse.query(
            f"{self._this} select * from ({sql}\n) as wrong limit {SAMPLE_ROWS}", self._context.parameters
        )
        lines = []
        for row in rows(found):
            cells = [
                f"{n}={'NULL' if v is None else v!s:.{SAMPLE_WIDTH}}"
                for n, v in zip(found.column_names, row, strict=True)
            ]
            lines.append("  " + ", ".join(cells[:SAMPLE_COLUMNS]) + (", …" if len(cells) > SAMPLE_COLUMNS else ""))
        return "\n".join(lines)

    def _row_count(self, wanted: RowCount) -> Iterator[str]:
        count = self._warehouse.query(f"{self._this} select count(*) from this")[0][0].as_py()
        if count < wanted.min:
            yield f"row_count: {count:,}, and it should be at least {wanted.min:,}."
        if wanted.max is not None and count > wanted.max:
            yield f"row_count: {count:,}, and it should be at most {wanted.max:,}."

    def _freshness(self, wanted: Freshness) -> Iterator[str]:
        now, newest = datetime.now(UTC), latest(wanted, self._warehouse, self._select)
        if newest is None or now - newest > wanted.within:
            if wanted.table:
                age = f"it was last written {format_elapsed(now - newest)} ago" if newest else "it has not been written"
            else:
                age = f"the latest is {format_elapsed(now - newest)} old" if newest else "the latest is missing"
            limit = format_duration(wanted.within)
            yield f"freshness({wanted.table or wanted.column}): {age}, and the limit is {limit}."
