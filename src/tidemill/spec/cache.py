"""A job's `cache:`, and the step that builds one model."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, Self

from pydantic import Field, model_validator
lazy from sqlglot import exp

from tidemill.core.errors import suggest
from tidemill.core.graph import logical_order, reach
from tidemill.spec import syntax
from tidemill.spec.base import Definition, Mistake, Several, within
from tidemill.spec.checks import Checks, Rules, Value
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.spec.lineage import Catalog, qualified
from tidemill.spec.models import Cache, Model
from tidemill.spec.scope import Scope
from tidemill.spec.steps import Shorthand, Step


class Refresh(Definition):
    """What to replace instead of the new partitions and the lookback. A run's arguments may hold these keys too."""

    full: bool = False
    values: Several[Value] = Field(default_factory=list)
    first: Value | None = Field(None, alias="from")
    last: Value | None = Field(None, alias="to", description="Included")
    where: str | None = Field(None, description="A condition on the partition column")

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_word(cls, data: Any) -> Any:
        return {"full": True} if data == "full" else data

    @model_validator(mode="after")
    def _chooses_one_way(self) -> Self:
        if sum(map(bool, [self.full, self.values, self.first or self.last, self.where])) > 1:
            raise Mistake("Choose one of: full, values, from and to, where.")
        return self

    @property
    def chooses_partitions(self) -> bool:
        return bool(self.values or self.first or self.last or self.where)

    def check(self, model: str, cache: Cache | None) -> None:
        if not (cache and cache.partition):
            raise Mistake(f"{model} has no partition to choose from. Add one to its cache, or refresh all of it.")
        if self.where:
            with within("where"):
                found = syntax.parse(self.where, "duckdb")
                if len(found) != 1 or not isinstance(found[0], exp.Condition | exp.Subquery) or found[0].find(exp.DML):
                    raise Mistake(f"Write one condition, such as: {cache.partition} >= '2027-01-01'")
                # On another column, it could match a partition's old rows and not its new ones.
                for column in found[0].find_all(exp.Column):
                    ours = not column.find_ancestor(exp.Select) and f"${column.name[1:]}" not in self.where
                    if ours and column.name.lower() != cache.partition.lower():
                        raise Mistake(f"The condition may use only the partition of {model}: {cache.partition}.")


class CacheStep(Step):
    """Builds a model's cache and checks it. For a model without a cache, it only checks."""

    kind = "cache"
    runner = "tidemill.steps.cache.build:run"
    if_interrupted = "repeat"

    model: str
    connection: str = WAREHOUSE
    sql: str
    # The models without a cache that it reads, each after those that it needs. In all this SQL their
    # names are quoted whole, as in "sales.orders", so that they can be given in a WITH clause.
    live: dict[str, str] = Field(default_factory=dict)
    cache: Cache | None = None
    # In their SQL, the new rows are `this`.
    checks: Checks | None = None
    refresh: Refresh | None = None

    @property
    def connections(self) -> list[str]:
        return sorted({self.connection, self.cache.connection if self.cache else self.connection})

    @property
    def incremental(self) -> bool:
        return bool(self.cache and self.cache.partition and not (self.refresh and self.refresh.full))

    @property
    def summary(self) -> str:
        return f"{'Checks' if not self.cache else 'Incremental cache' if self.incremental else 'Cache'} of {self.model}"


class DropCacheStep(Step):
    kind = "drop_cache"
    runner = "tidemill.steps.cache.drop:run"
    if_interrupted = "repeat"

    model: str
    connection: str = WAREHOUSE
    # None if the model had no cache.
    table: str | None = None

    @property
    def connections(self) -> list[str]:
        return [self.connection]

    @property
    def summary(self) -> str:
        return f"Drop the cache of {self.model}"


class CacheJob(Shorthand):
    models: Several[str] = Field(min_length=1, description="Names, or patterns such as sales.*")
    refresh: Refresh | None = None

    @model_validator(mode="before")
    @classmethod
    def _may_be_only_models(cls, data: Any) -> Any:
        return {"models": data} if isinstance(data, str | list) else data

    def expand(self, scope: Scope) -> dict[str, Step]:
        catalog, chosen = Catalog(scope.models), self._chosen(scope.models)
        names = _built(chosen, catalog)
        if not names:
            raise Mistake(f"{chosen[0]} has no cache to build. Add 'cache: {{}}' to it under 'models'.")
        partial = self.refresh is not None and self.refresh.chooses_partitions
        partitioned = [name for name in chosen if (cache := scope.models[name].cache) and cache.partition]
        if self.refresh and partial:
            with within("refresh"):
                for name in partitioned or chosen:
                    self.refresh.check(name, scope.models[name].cache)
        steps = {
            name: model_step(name, scope, catalog, None if partial and name not in partitioned else self.refresh)
            for name in names
        }
        needs = {name: _nearest(name, catalog, steps) for name in names}
        for name, step in steps.items():
            # A check may look at another cache, which should then be new as well.
            for other in sorted({catalog.cached.get(table, "") for table in step.reads} & steps.keys()):
                if other not in needs[name] and name not in reach(needs, [other]):
                    needs[name].append(other)
        return {name: step.model_copy(update={"needs": needs[name]}) for name, step in steps.items()}

    def _chosen(self, models: Mapping[str, Model]) -> list[str]:
        chosen = []
        for index, pattern in enumerate(self.models):
            if not (found := [name for name in models if fnmatchcase(name.lower(), pattern.lower())]):
                raise Mistake(f"No model is named '{pattern}'. {suggest(pattern, models)}", index)
            chosen += found
        return chosen


def _built(chosen: Iterable[str], catalog: Catalog) -> list[str]:
    graph = {name: catalog.models_read(name) for name in catalog.models}
    needed = reach(graph, chosen)
    return [n for n in logical_order(graph) if n in needed and (catalog.models[n].cache or catalog.models[n].checks)]


def _nearest(name: str, catalog: Catalog, steps: Mapping[str, Step]) -> list[str]:
    """The steps whose models it reads, directly or through models that have no step."""
    found, pending = set(), catalog.models_read(name)
    while pending:
        if (other := pending.pop()) not in found:
            found.add(other)
            pending += [] if other in steps else catalog.models_read(other)
    return sorted(found & steps.keys())


def model_step(name: str, scope: Scope, catalog: Catalog, refresh: Refresh | None = None) -> CacheStep:
    model = scope.models[name]
    dialect = syntax.dialect_of(scope.connections[model.connection])
    live: dict[str, str] = {}

    def standalone(reader: str) -> str:
        sql, renamed = scope.models[reader].sql, {}
        for mention in syntax.mentions(sql, dialect):
            table = qualified(mention.name, model.connection)
            if table in catalog.live and (other := catalog.named(table, reader)) and mention.end:
                if other not in live:
                    live[other] = standalone(other)
                renamed[mention.name] = other
        return _rename(sql, dialect, renamed)

    fields: dict[str, Any] = {"sql": standalone(name), "cache": model.cache, "refresh": refresh}
    reads = catalog.expand(model.reads, name)
    target = model.cache.connection if model.cache else model.connection
    if model.checks:
        checked_in = syntax.dialect_of(scope.connections[target])
        checks = _on_new_rows(model.checks, name, checked_in)
        fields["checks"] = checks.model_copy(
            update={"warn": checks.warn and _on_new_rows(checks.warn, name, checked_in)}
        )
        reads |= catalog.expand(
            qualified(t, target) for t in _checked_against(fields["checks"], checked_in) - {name.lower()}
        )
    writes = {qualified(table, target) for table in (name, model.cache.table(name))} if model.cache else set()
    return CacheStep(
        model=name, connection=model.connection, live=live, reads=sorted(reads), writes=sorted(writes), **fields
    )


def _rename(sql: str, dialect: str, names: Mapping[str, str]) -> str:
    """Gives tables other names, and keeps every line where it is."""
    mentions = [mention for mention in syntax.mentions(sql, dialect) if mention.name in names and mention.end]
    mark = syntax.quote_mark(dialect)
    for mention in reversed(mentions):
        old = sql[mention.start : mention.end]
        new, short = (f"{mark}{name}{mark}" for name in (names[mention.name], mention.name.partition(".")[2]))
        text = short if mention.qualifies else new if mention.aliased else f"{new} as {short}"
        sql = sql[: mention.start] + text + "\n" * old.count("\n") + sql[mention.end :]
    return syntax.without_semicolon(sql, dialect)


def _on_new_rows(rules: Rules, model: str, dialect: str) -> Any:
    sql = {title: _rename(query, dialect, {model.lower(): "this"}) for title, query in rules.sql.items()}
    return rules.model_copy(update={"sql": sql})


def _checked_against(checks: Checks, dialect: str) -> set[str]:
    tables = set()
    for rules in checks.groups:
        tables |= {column.rpartition(".")[0].lower() for column in rules.references.values()}
        tables |= {mention.name for sql in rules.sql.values() for mention in syntax.mentions(sql, dialect)}
    return {table for table in tables if not table.endswith(".this")}
