"""Which tables SQL reads and writes.

A table of the warehouse is named `schema.table` in lower case; one elsewhere, `connection:schema.table`.
"""

import re
from collections.abc import Iterable, Mapping

lazy from sqlglot import exp

from tidemill.spec import syntax
from tidemill.spec.base import Mistake
from tidemill.spec.connections.base import WAREHOUSE, Connection
lazy from tidemill.spec.models import Model


def qualified(table: str, connection: str) -> str:
    return table.lower() if connection == WAREHOUSE else f"{connection}:{table.lower()}"


def unqualified(table: str) -> str:
    return table.rpartition(":")[2]


class Catalog:
    """Says which model, if any, a table's name stands for. The models are resolved ones."""

    def __init__(self, models: Mapping[str, Model]) -> None:
        self.models = models
        self.cached: dict[str, str] = {}
        self.live: dict[str, str] = {}
        for name, model in models.items():
            if cache := model.cache:
                self.cached |= {qualified(table, cache.connection): name for table in (name, cache.table(name))}
            if (home := qualified(name, model.connection)) not in self.cached:
                self.live[home] = name

    def named(self, table: str, reader: str) -> str | None:
        """The model that another reads by this name."""
        model = self.models[reader]
        # A source's tables may well have the names of the mappings made of them.
        if model.kind == "mapping" and model.connection != WAREHOUSE:
            return None
        return self.cached.get(table) or self.live.get(table)

    def models_read(self, reader: str) -> list[str]:
        return [name for table in self.models[reader].reads if (name := self.named(table, reader))]

    def expand(self, tables: Iterable[str], reader: str | None = None) -> set[str]:
        """Follows models that are not cached down to tables and cached models."""
        found, seen = set(), set()
        pending = [(table, reader) for table in tables]
        while pending:
            table, by = pending.pop()
            if table not in self.live or (by and not self.named(table, by)):
                found.add(table)
            elif table not in seen:
                seen.add(table)
                pending += [(read, self.live[table]) for read in self.models[self.live[table]].reads]
        return found


def query_tables(sql: str, models: Mapping[str, Model], dialect: str = "duckdb") -> set[str]:
    """The tables and cached models that a SELECT on the warehouse reads, also through other models."""
    return Catalog(models).expand(mention.name for mention in syntax.mentions(sql, dialect))


def script_tables(
    sql: str, name: str, connection: Connection, models: Mapping[str, Model]
) -> tuple[set[str], set[str]]:
    """The tables that statements on the named connection read, and those that they write."""
    found = syntax.effects(sql, syntax.dialect_of(connection))
    reads = {qualified(table, name) for table in found.reads}
    return Catalog(models).expand(reads) if name == WAREHOUSE else reads, {qualified(t, name) for t in found.writes}


def models_reading(table: str, column: str, models: Mapping[str, Model]) -> list[str]:
    """The models that would fail without this column: they name it, perhaps behind another model's `*`."""
    catalog, column = Catalog(models), column.lower()
    found, carriers, pending = set(), {table.lower()}, [table.lower()]
    while pending:
        carrier = pending.pop()
        for name, model in models.items():
            if carrier not in (read.lower() for read in model.reads):
                continue
            named, passed_on = _uses(model, unqualified(carrier), column)
            if named or (passed_on and column in _columns_in_options(model)):
                found.add(name)
            elif passed_on:
                places = {place for place, owner in (catalog.cached | catalog.live).items() if owner == name}
                pending += places - carriers
                carriers |= places
    return sorted(found)


def _uses(model: Model, table: str, column: str) -> tuple[bool, bool]:
    """Whether the model names the table's column, and whether a `*` passes it on."""
    try:
        statement = syntax.parse(model.sql, "duckdb")[0]
    except Mistake:
        return re.search(rf"(?i)\b{re.escape(column)}\b", model.sql) is not None, "*" in model.sql
    found = syntax.tables(statement)
    ours = [
        t for t in found if t.name.lower() == table.partition(".")[2] and t.db.lower() in ("", table.partition(".")[0])
    ]
    others = {t.alias_or_name.lower() for t in found} - {t.alias_or_name.lower() for t in ours}
    named = any(c.name.lower() == column and c.table.lower() not in others for c in statement.find_all(exp.Column))
    joined = any(
        key.name.lower() == column for join in statement.find_all(exp.Join) for key in join.args.get("using") or ()
    )
    stars = [star for star in statement.find_all(exp.Star) if not isinstance(star.parent, exp.Count)]
    return named or joined, any(
        not isinstance(s.parent, exp.Column) or s.parent.table.lower() not in others for s in stars
    )


def _columns_in_options(model: Model) -> set[str]:
    names = [*model.cache.index, model.cache.partition] if model.cache else []
    for rules in model.checks.groups if model.checks else ():
        names += [*rules.not_null, *rules.accepted_values, *rules.references, *(c for key in rules.unique for c in key)]
        names.append(rules.freshness.column if rules.freshness else None)
    return {name.lower() for name in names if name}
